// The time that a program has taken before it can read a clock.
#pragma once

#include "kernels/runtime/clock.hpp"

namespace lockstep {

struct ProcessStart {
  double launcher_ms = 0;  // from the start of mpirun to that of this process, if mpirun is its parent
  double loading_ms = 0;   // from then until `main_began`, which mostly goes to loading libraries
  Clock::time_point main_began;
};

// Call it first thing in main().
ProcessStart read_process_start();

}  // namespace lockstep
