#include "apps/cases/lab/lab.hpp"

#include <algorithm>

#include "engine/profile/step_times.hpp"

namespace lockstep::classic {

Index Conditions::steps(Index wanted, double expected_step_ms, double seconds) const {
  constexpr double kFewest = 6;  // half of them are the warm-up
  constexpr double kQuickShare = 0.02;
  if (on_gpu() && !quick) return wanted;
  const double fit = 1e3 * seconds * (quick ? kQuickShare : 1) / expected_step_ms;
  return static_cast<Index>(std::min(std::max(fit, kFewest), static_cast<double>(wanted)));
}

double Run::cost_ms(const std::string& cause) const {
  const Finding* found = finding(cause);
  return found != nullptr ? found->ms_per_step : 0;
}

double Run::step_ms_with(Index samples) const {
  StepTimes times;
  for (const StepReport& step : steps) {
    if (step.step > result.warmup_steps && step.tokens == samples) times.add(step.ms);
  }
  const double median_ms = times.statistics().median;
  if (median_ms == 0) throw std::runtime_error(fmt::format("the run {} has no timed batch of {}", name, samples));
  return median_ms;
}

}  // namespace lockstep::classic
