#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::doctor {

// Runs `lockstep doctor`.
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::doctor
