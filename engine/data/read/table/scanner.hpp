// The pass over a table's text: every row's values, in the file's order.
#pragma once

#include "engine/data/read/table/values.hpp"

namespace lockstep {

struct ScannedTable {
  SequenceSet set;                      // without its sequences and classes; the targets are by step
  GrowingArray<std::uint32_t> row_ids;  // numbers in set.ids; empty without an id column
  GrowingArray<double> times;
  TextList labels;
  bool has_gaps = false;
  std::string missing_target;  // the error for the first, unless another row gives its sequence's target
  Index dropped_rows = 0;      // for lack of an id or a time
  Index footer_line = 0;
};

ScannedTable scan_table(TextLines& lines, const TableLayout& layout, const TableColumns& columns, Task task,
                        const ReadOptions& options, NumberParser& numbers, TimeParser& times);

}  // namespace lockstep
