#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::doctor {

// `lockstep doctor`
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::doctor
