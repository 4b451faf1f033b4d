// How far apart a table's rows are in time, and the arithmetic that follows from it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

constexpr double kSecondsADay = 86400;

enum class TimeUnit {
  number,
  second,
  working_day,  // as trading days go
  month,
};

// The usual time from one row to the next.
struct TimeSpacing {
  TimeUnit unit = TimeUnit::number;
  double step = 1;
  unsigned working_days = 0;  // a bit for each, from Sunday

  bool operator==(const TimeSpacing&) const = default;

  // In seconds, or for numbers in their own unit. A month counts with its mean length.
  double length() const;
  double steps_between(double from, double to) const;
  // `before` is the row before `last`, which shows whether monthly rows keep to the ends of the months.
  double after(double before, double last, int steps) const;
  // "1 hour", "3 months", "0.5".
  std::string text() const;
};

struct SpacingEstimate {
  TimeSpacing spacing;
  bool even = true;     // most rows are one step apart
  double repeated = 0;  // the share of rows that have the time of the row before
};

// Empty if the time never rises.
std::optional<SpacingEstimate> estimate_spacing(const SequenceSet& set, std::span<const RowRange> sequences);

// "90 days", or for numbers "90".
std::string duration_text(double length, TimeUnit unit);

}  // namespace lockstep
