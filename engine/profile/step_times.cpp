#include "engine/profile/step_times.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/random.hpp"

namespace lockstep {

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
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
  return {
      .median = quantile(kept_, 0.5), .mean = total_ms_ / static_cast<double>(count_), .p95 = quantile(kept_, 0.95)};
}

}  // namespace lockstep
