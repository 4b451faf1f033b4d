// The subcommands of `lockstep`, by the folder that defines them.
#pragma once

#include "apps/cli/program.hpp"

namespace lockstep {

namespace diagnose {
void run_explain(const World& world, const Arguments& arguments);
// Explains traces at once, as starting MPI takes longer than most of them. Returns false for any other arguments.
bool explain_traces_alone(const Arguments& arguments);
void run_compare(const World& world, const Arguments& arguments);
void run_report(const World& world, const Arguments& arguments);
void run_scale(const World& world, const Arguments& arguments);
void run_forecast(const World& world, const Arguments& arguments);
}  // namespace diagnose
namespace record {
// Returns the exit status of the job that it was given.
int run_command(const Arguments& arguments);
}  // namespace record
namespace lab {
// Returns 1 if the file that it checked has not passed.
int run_command(const Arguments& arguments);
}  // namespace lab
namespace split {
// Returns the exit status of the command that it was given.
int run_command(const Arguments& arguments);
constexpr const char* kKeeperCommand = "keep-mps-daemon";
// Starts a private MPS daemon, and writes to stdout its folder, or why it did not start, and then a zero byte. When
// stdin ends it stops the daemon and its server, removes the folder, and returns an exit status.
int keep_mps_daemon();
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
namespace mystery {
void run_command(const World& world, const Arguments& arguments);
}
namespace classic {
void run_command(const World& world, const Arguments& arguments);
}

}  // namespace lockstep
