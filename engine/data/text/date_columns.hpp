// What only a whole column of times can show.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/data/text/timestamps.hpp"

namespace lockstep {

struct NumberDates {
  std::string_view form;       // such as "YYYYMMDD"
  bool changes_order = false;  // the year is not first
  bool either_order = false;   // the day could be first too, but the month was taken
};

// If every number is a date of one form, such as 20240131, 202401 or 01.2024, turns them into seconds since 1970. The
// `known` form, which is that of the training table, needs no other evidence.
std::optional<NumberDates> read_numbers_as_dates(std::span<double> times, std::optional<DateOrder> order,
                                                 const std::optional<std::string>& known);

// For dates whose years had two digits, and were read as 1969 to 2068. Moves them to the centuries in which they lie
// close together, and not in the far future. Returns the first and the last year if that moved any.
std::optional<std::pair<int, int>> choose_centuries(std::span<double> times);

// Whether a local time may lie in the hour that comes twice when summer time ends: at night, in the autumn of either
// hemisphere.
bool is_autumn_night(double time);
// Whether `time` follows `before` although it is earlier, because the clock was put back on a Sunday night.
bool is_put_back(double before, double time);

}  // namespace lockstep
