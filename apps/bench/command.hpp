#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::bench {

// Runs `lockstep bench`.
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::bench
