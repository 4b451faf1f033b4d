// Tables with a row for each time step, as people save them. docs/data.md has the rules. The stages are:
//
//   head, layout   the separator, the header and the first row of data, from the first lines
//   columns        which column is the id, the time, a target or an input
//   scanner        every row's values, in one pass (cells splits a row; values reads numbers and times)
//   grouping       each id's rows together, in time order
//   reader         targets by sequence or by step, missing values, and notes for the user
#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

DataFile read_table(TextLines& lines, const ReadOptions& options);

}  // namespace lockstep
