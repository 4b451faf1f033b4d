// Tables with a row for each time step, as people save them. docs/data.md has the rules. The stages are:
//
//   head, layout   the separator, the header and the first row of data, from the first lines
//   columns        which column is the id, the time, a target or an input
//   scanner        every row's values, in one pass (cells splits a row; values reads numbers and times; lookahead
//                  parses the plain numbers on several threads)
//   grouping       each id's rows together, in time order
//   reader         targets by sequence or by step, missing values, and notes for the user
#pragma once

#include "engine/data/read/table/values.hpp"

namespace lockstep {

struct ColumnChoice {
  TableColumns columns;
  std::vector<std::string> ignored;   // all that are not read
  std::vector<std::string> unusable;  // those of them that the user did not ask to leave out, each with its reason
};

// The names that the header should have.
NameSet expected_names(const ReadOptions& options);

// Follows the user's options, and takes every other column of numbers as an input. With `options.training_columns` it
// matches those instead: by name if both tables have a header, and otherwise by position.
ColumnChoice choose_columns(const TableLayout& layout, const ReadOptions& options, const TextLines& lines);

// Decides from the first rows: a target of text is a class, and a number is a value.
Task choose_task(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                 const TextLines& lines);

struct ScannedTable {
  SequenceSet set;                      // without its sequences and classes; the targets are by step
  GrowingArray<std::uint32_t> row_ids;  // numbers in set.ids; empty without an id column
  GrowingArray<double> times;
  TextList labels;
  bool has_gaps = false;
  std::string missing_target;  // the error for the first, unless another row gives its sequence's target
  Index dropped_rows = 0;      // for lack of an id or a time
  Index footer_line = 0;
  // What group_rows() found.
  bool interleaved = false;
  bool sorted = false;           // some rows were not in time order
  Index repeated_time_line = 0;  // the first whose time is that of the row before
};

// The pass over the text: every row's values, in the file's order.
ScannedTable scan_table(TextLines& lines, const TableLayout& layout, const TableColumns& columns, Task task,
                        const ReadOptions& options, NumberParser& numbers, TimeParser& times);

// Moves each id's rows together, in time order, and lists them as the set's sequences. Frees the rows' ids and times.
// `remembered` is the training table's date order. It decides if neither the dates nor the order of the rows can.
void group_rows(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                const TextLines& lines);

}  // namespace lockstep
