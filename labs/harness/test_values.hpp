#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/runtime/random.hpp"

namespace lockstep::lab {

// Uniform from -1 to 1, and the same in every run.
inline std::vector<float> random_values(Index count, std::uint64_t seed) {
  const RandomKey key(seed, RandomUse::data);
  std::vector<float> values(count);
  for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = key.symmetric(i);
  return values;
}

// Whether they differ only by fp32's rounding. It is false for a NaN.
inline bool is_near(double actual, double expected) {
  return std::abs(actual - expected) <= 1e-4 * std::max(1.0, std::abs(expected));
}

// Values with a margin on each side, which shows a write that misses them.
class GuardedValues {
 public:
  explicit GuardedValues(const std::vector<float>& values) : memory_(values.size() + 2 * kMargin, kMark) {
    std::ranges::copy(values, memory_.begin() + kMargin);
  }

  std::span<float> values() { return std::span(memory_).subspan(kMargin, memory_.size() - 2 * kMargin); }
  bool margins_intact() const {
    return std::count(memory_.begin(), memory_.begin() + kMargin, kMark) == kMargin &&
           std::count(memory_.end() - kMargin, memory_.end(), kMark) == kMargin;
  }

 private:
  static constexpr Index kMargin = 1024;
  static constexpr float kMark = -777;

  std::vector<float> memory_;
};

}  // namespace lockstep::lab
