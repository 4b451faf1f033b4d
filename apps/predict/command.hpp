#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::predict {

// `lockstep predict`
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::predict
