// The subcommands of `lockstep`, by the folder that defines them.
#pragma once

#include "apps/cli/program.hpp"

namespace lockstep {

namespace diagnose {
void run_explain(const World& world, const Arguments& arguments);
void run_compare(const World& world, const Arguments& arguments);
void run_report(const World& world, const Arguments& arguments);
void run_scale(const World& world, const Arguments& arguments);
void run_forecast(const World& world, const Arguments& arguments);
}  // namespace diagnose
namespace split {
// Returns the exit status of the command that it was given.
int run_command(const Arguments& arguments);
}  // namespace split
namespace doctor {
void run_command(const World& world, const Arguments& arguments);
}
namespace bench {
void run_command(const World& world, const Arguments& arguments);
}
namespace predict {
void run_command(const World& world, const Arguments& arguments);
}
namespace classic {
void run_command(const World& world, const Arguments& arguments);
}

}  // namespace lockstep
