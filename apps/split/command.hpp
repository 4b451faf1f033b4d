#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::split {

// Runs `lockstep split`, and returns the exit status of the command that it was given.
int run_command(const Arguments& arguments);

}  // namespace lockstep::split
