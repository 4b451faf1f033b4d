#pragma once

#include <string>
#include <vector>

namespace lockstep::report {

struct Tick {
  double value = 0;
  std::string label;
};

// Maps values to a percentage of a plot's side.
struct Axis {
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<Tick> ticks;

  double percent(double value) const;
};

// About five round ticks, none closer together than `least_step`.
Axis linear_axis(double low, double high, double least_step = 0);
// Ticks at powers of `base`, which is 2 or 10. Both ends are positive.
Axis log_axis(double low, double high, int base);

}  // namespace lockstep::report
