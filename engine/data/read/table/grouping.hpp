#pragma once

#include "engine/data/read/table/scanner.hpp"

namespace lockstep {

struct Grouping {
  bool interleaved = false;
  bool sorted = false;           // some rows were not in time order
  Index repeated_time_line = 0;  // the first whose time is that of the row before
};

// Moves each id's rows together, in time order, and lists them as the set's sequences. Frees the rows' ids and times.
// `remembered` is the training table's date order. It decides if neither the dates nor the order of the rows can.
Grouping group_rows(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                    const TextLines& lines);

}  // namespace lockstep
