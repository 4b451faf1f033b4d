#pragma once

#include <chrono>

namespace lockstep {

using Clock = std::chrono::steady_clock;

inline double ms_between(Clock::time_point earlier, Clock::time_point later) {
  return std::chrono::duration<double, std::milli>(later - earlier).count();
}

}  // namespace lockstep
