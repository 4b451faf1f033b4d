#pragma once

#include <vector>

#include "engine/record/result.hpp"

namespace lockstep {

// Interpolates between neighbours. It is zero if there are no values.
double quantile(std::vector<double> values, double share);

// Statistics of any number of times in bounded memory. The mean is exact. Past kKept times, the quantiles are those of
// an evenly drawn sample.
class StepTimes {
 public:
  static constexpr std::size_t kKept = 65536;

  void add(double ms);
  TimeStatistics statistics() const;

 private:
  Index count_ = 0;
  double total_ms_ = 0;
  std::vector<double> kept_;
};

}  // namespace lockstep
