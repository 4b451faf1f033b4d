#pragma once

#include "engine/data/read/table/scanner.hpp"

namespace lockstep {

struct Grouping {
  bool interleaved = false;
  bool sorted = false;           // some rows were not in time order
  Index repeated_time_line = 0;  // the first whose time is that of the row before
};

// Moves each id's rows together, in time order, and lists them as the set's sequences. Frees the rows' ids and times.
// `remembered` settles dates that neither their fields nor the order of the rows do.
Grouping group_rows(ScannedTable& table, const TimeCells& times, std::optional<DateOrder> remembered,
                    const TextLines& lines);

// Gives a set whose rows have not moved its `places`, so that they can.
void number_places(SequenceSet& set);

}  // namespace lockstep
