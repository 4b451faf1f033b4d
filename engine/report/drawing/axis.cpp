#include "engine/report/drawing/axis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace lockstep::report {
namespace {

constexpr double kSlack = 1e-9;  // a tick on an end stays, whichever way it was rounded

std::string tick_label(double value) {
  const double size = std::abs(value);
  if (size >= 1e12) return fmt::format("{:.3g}", value);
  if (size >= 1e9 && std::fmod(size, 1e7) == 0) return fmt::format("{:g}G", value / 1e9);
  if (size >= 1e6 && std::fmod(size, 1e4) == 0) return fmt::format("{:g}M", value / 1e6);
  if (size >= 1e4 && std::fmod(size, 1e3) == 0) return fmt::format("{:g}k", value / 1e3);
  return fmt::format("{:.9g}", value + 0.0);  // adding zero makes -0 into 0
}

double round_step(double rough) {
  const double power = std::pow(10, std::floor(std::log10(rough)));
  for (const double multiple : {1, 2, 5}) {
    if (multiple * power >= rough) return multiple * power;
  }
  return 10 * power;
}

}  // namespace

double Axis::percent(double value) const {
  return 100 * (logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low));
}

Axis linear_axis(double low, double high, double least_step) {
  if (high - low <= std::max(1e-100, kSlack * std::abs(high))) high = low + std::max(1.0, std::abs(low));
  Axis axis{.low = low, .high = high};
  const double step = std::max(round_step((high - low) / 6.5), least_step);
  const double first = std::ceil(low / step - kSlack);
  for (int i = 0; first + i <= high / step + kSlack; ++i) {
    axis.ticks.push_back({(first + i) * step, tick_label((first + i) * step)});
  }
  return axis;
}

Axis log_axis(double low, double high, int base) {
  if (high < low * 1.001) high = low * base;
  Axis axis{.low = low, .high = high, .logarithmic = true};
  const int first = static_cast<int>(std::floor(std::log(low) / std::log(base)));
  const int last = static_cast<int>(std::ceil(std::log(high) / std::log(base)));
  const int stride = 1 + (last - first) / (base == 2 ? 13 : 8);
  const bool subdivide = base == 10 && high / low < 300;
  for (int exponent = first; exponent <= last; exponent += stride) {
    for (const double multiple : {1, 2, 5}) {
      const double value = multiple * std::pow(base, exponent);
      if ((multiple == 1 || subdivide) && value >= low * (1 - kSlack) && value <= high * (1 + kSlack)) {
        axis.ticks.push_back({value, tick_label(value)});
      }
    }
  }
  if (axis.ticks.size() < (base == 2 ? 2U : 3U)) axis.ticks = linear_axis(low, high).ticks;
  return axis;
}

}  // namespace lockstep::report
