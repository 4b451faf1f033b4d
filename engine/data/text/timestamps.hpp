// Dates and times of day. They only put rows in order, so calendars other than the Gregorian and leap seconds are left
// out.
#pragma once

#include <optional>
#include <string_view>

namespace lockstep {

enum class DateOrder { day_first, month_first, year_first };

struct Timestamp {
  double seconds = 0;  // since 1970 in UTC; without a date, since midnight
  bool has_date = false;
  bool short_year = false;  // 01/02/03, in which any field may be the year
  // Set for a date such as 01/02/2024, whose fields do not say which is the month.
  std::optional<DateOrder> read_as;
  bool either_order = false;  // the other reading is a date too
};

// Reads 2024-01-31T10:15:00.5+01:00, 31.01.2024 10:15, 1/31/2024 10:15 PM, 31 Jan 2024, 20240131T101500, 10:15:00 and
// the like. With no `order`, the month comes first where it can, but after the day where the fields are split by dots.
std::optional<Timestamp> parse_timestamp(std::string_view text, std::optional<DateOrder> order);

// Turns one reading of an `either_order` date into the other.
double swap_day_and_month(double seconds);

}  // namespace lockstep
