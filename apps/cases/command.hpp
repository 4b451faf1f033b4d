#pragma once

#include "apps/cli/program.hpp"

namespace lockstep::classic {

// `lockstep case`
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::classic
