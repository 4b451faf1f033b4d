#include "engine/profile/step_times.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/random.hpp"

namespace lockstep {

double quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

void StepTimes::add(double ms) {
  ++count_;
  total_ms_ += ms;
  if (kept_.size() < kKept) return kept_.push_back(ms);
  // Reservoir sampling. Keeping every nth step instead would lock onto the rhythm of the epochs.
  const std::uint64_t place = RandomKey().child(count_).below(count_);
  if (place < kKept) kept_[place] = ms;
}

TimeStatistics StepTimes::statistics() const {
  if (kept_.empty()) return {};
  std::vector<double> sorted = kept_;
  std::ranges::sort(sorted);
  return {
      .median = quantile(sorted, 0.5), .mean = total_ms_ / static_cast<double>(count_), .p95 = quantile(sorted, 0.95)};
}

}  // namespace lockstep
