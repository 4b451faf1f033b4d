#pragma once

#include "apps/common/program.hpp"

namespace lockstep::bench {

// `lockstep bench`.
void run_command(const World& world, const Arguments& arguments);

}  // namespace lockstep::bench
