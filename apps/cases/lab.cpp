#include "apps/cases/lab.hpp"

#include <algorithm>

namespace lockstep::classic {

Index Setting::steps(Index wanted, double expected_step_ms, double seconds) const {
  constexpr double kFewest = 6;  // half of them are the warm-up
  constexpr double kQuickShare = 0.02;
  if (on_gpu() && !quick) return wanted;
  const double fit = 1e3 * seconds * (quick ? kQuickShare : 1) / expected_step_ms;
  return static_cast<Index>(std::min(std::max(fit, kFewest), static_cast<double>(wanted)));
}

}  // namespace lockstep::classic
