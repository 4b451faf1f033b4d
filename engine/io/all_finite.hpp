#pragma once

#include <cmath>
#include <limits>
#include <span>

namespace lockstep {

// It has no early exit, so that the compiler can vectorise it.
inline bool all_finite(std::span<const float> values) {
  int finite = 1;
  for (const float value : values) finite &= static_cast<int>(std::abs(value) <= std::numeric_limits<float>::max());
  return finite != 0;
}

}  // namespace lockstep
