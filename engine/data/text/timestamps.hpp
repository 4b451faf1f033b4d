// Dates and times of day. Calendars other than the Gregorian, and leap seconds, are left out.
#pragma once

#include <optional>
#include <string_view>

namespace lockstep {

enum class DateOrder { day_first, month_first, year_first };

enum class TimeForms {
  unmistakable,
  // In a column that is known to hold times, also: 2024 Q1, 2024-W05, 2024-031, 2024M01, 01/2024, Jan-24, and after a
  // date 18.00.00, 18h30, 1830 or 18.
  all,
};

struct Timestamp {
  double seconds = 0;  // since 1970 in UTC; without a date, since midnight
  bool has_date = false;
  bool zoned = false;
  bool lacks_century = false;
  bool short_year = false;  // 01/02/03, in which any field may be the year
  // Set for a date such as 01/02/2024, whose fields do not say which is the month.
  std::optional<DateOrder> read_as;
  bool either_order = false;  // the other reading is a date too
};

// Reads 2024-01-31T10:15:00.5+01:00, 31.01.2024 10:15, 1/31/2024 10:15 PM, 31 Jan 2024, 20240131T101500, 10:15:00 and
// the like. With no `order`, the month comes first where it can, but after the day where the fields are split by dots.
std::optional<Timestamp> parse_timestamp(std::string_view text, std::optional<DateOrder> order,
                                         TimeForms forms = TimeForms::unmistakable);

// In seconds since 1970, or nothing if there is no such day. Weeks are those of ISO 8601, and day 1 is their Monday.
std::optional<double> midnight_of_date(int year, int month, int day);
std::optional<double> midnight_of_week(int year, int week, int day = 1);
std::optional<double> midnight_of_day(int year, int day_of_year);

// Turns one reading of an `either_order` date into the other.
double swap_day_and_month(double seconds);

}  // namespace lockstep
