#include "engine/report/drawing/time_axis.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

namespace lockstep::report {
namespace {

constexpr int kMostTimeTicks = 7;
constexpr int kHour = 3600;
constexpr int kDay = 24 * kHour;

std::tm calendar_time(double moment) { return fmt::gmtime(static_cast<std::time_t>(moment)); }

void add_month_ticks(Axis& axis) {
  constexpr std::array kMonths{1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24000};
  const double rough = (axis.high - axis.low) / (30.4 * kDay) / kMostTimeTicks;
  const int step = *std::ranges::lower_bound(kMonths, rough);
  const std::tm first = calendar_time(axis.low);
  for (int month = (12 * (first.tm_year + 1900) + first.tm_mon) / step * step;; month += step) {
    std::tm start{.tm_mday = 1, .tm_mon = month % 12, .tm_year = month / 12 - 1900};
    const auto moment = static_cast<double>(timegm(&start));
    if (moment > axis.high) return;
    if (moment < axis.low) continue;
    axis.ticks.push_back({moment, step < 12 ? fmt::format("{:%Y-%m}", start) : fmt::format("{:%Y}", start)});
  }
}

}  // namespace

Axis time_axis(double low, double high) {
  constexpr double kYear1 = -62'135'596'800;
  constexpr double kYear10000 = 253'402'300'800;
  constexpr std::array kSeconds{1,    5,        15,       30,        60,        120,       300,
                                900,  1800,     kHour,    2 * kHour, 3 * kHour, 6 * kHour, 12 * kHour,
                                kDay, 2 * kDay, 4 * kDay, 7 * kDay,  14 * kDay};
  if (low < kYear1 || high > kYear10000) return linear_axis(low, high);
  Axis axis{.low = low, .high = std::max(high, low + 1)};
  const auto* step = std::ranges::lower_bound(kSeconds, (axis.high - low) / kMostTimeTicks);
  if (step == kSeconds.end()) {
    add_month_ticks(axis);
    return axis;
  }
  const char* form = *step >= kDay ? "{:%Y-%m-%d}" : *step >= 60 ? "{:%m-%d %H:%M}" : "{:%H:%M:%S}";
  for (double moment = std::ceil(low / *step) * *step; moment <= axis.high; moment += *step)
    axis.ticks.push_back({moment, fmt::format(fmt::runtime(form), calendar_time(moment))});
  return axis;
}

}  // namespace lockstep::report
