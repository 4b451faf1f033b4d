// The subcommands that read runs, or start trainers to measure them.
#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::diagnose {

void run_explain(const World& world, const Arguments& arguments);
void run_compare(const World& world, const Arguments& arguments);
void run_report(const World& world, const Arguments& arguments);
void run_scale(const World& world, const Arguments& arguments);
void run_forecast(const World& world, const Arguments& arguments);

}  // namespace lockstep::diagnose
