// The calendar's view of a moment, which is in seconds since 1970.
#pragma once

#include <chrono>
#include <cmath>

#include "engine/data/time/spacing.hpp"

namespace lockstep {

struct CivilTime {
  explicit CivilTime(double moment)
      : day(std::chrono::days(static_cast<Index>(std::floor(moment / kSecondsADay)))),
        date(day),
        seconds(moment - start_of(day)) {}

  static double start_of(std::chrono::sys_days start) {
    return static_cast<double>(start.time_since_epoch().count()) * kSecondsADay;
  }
  unsigned day_of_week() const { return std::chrono::weekday(day).c_encoding(); }  // 0 is Sunday
  unsigned day_of_month() const { return static_cast<unsigned>(date.day()); }
  unsigned month() const { return static_cast<unsigned>(date.month()); }
  bool ends_month() const { return date.day() == (date.year() / date.month() / std::chrono::last).day(); }

  std::chrono::sys_days day;
  std::chrono::year_month_day date;
  double seconds;  // since midnight
};

}  // namespace lockstep
