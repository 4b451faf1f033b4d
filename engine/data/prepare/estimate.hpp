#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/loss/loss_kind.hpp"

namespace lockstep {

// What a model says of one target value: a single output, or one for each quantile. Quantiles are learnt apart and so
// can cross. Sorting them never makes them worse (Chernozhukov, Fernández-Val and Galichon 2010).
class Estimate {
 public:
  Estimate(const float* outputs, std::span<const float> quantiles)
      : count_(std::max<std::size_t>(quantiles.size(), 1)),
        median_(std::ranges::find(quantiles, 0.5F) - quantiles.begin()) {
    std::copy_n(outputs, count_, sorted_.begin());
    // An insertion sort, as NaN must come through it.
    for (std::size_t last = 1; last < count_; ++last) {
      for (std::size_t at = last; at > 0 && sorted_[at] < sorted_[at - 1]; --at)
        std::swap(sorted_[at], sorted_[at - 1]);
    }
  }

  std::span<const float> outputs() const { return {sorted_.data(), count_}; }
  float point() const { return sorted_[median_]; }
  float low() const { return sorted_[0]; }
  float high() const { return sorted_[count_ - 1]; }

 private:
  std::size_t count_;
  std::size_t median_;
  std::array<float, kMostQuantiles> sorted_;
};

}  // namespace lockstep
