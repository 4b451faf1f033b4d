// Finds the rows of a table that have to go to the device, and writes them into host memory.
#pragma once

#include <span>

#include "engine/data/source.hpp"

namespace lockstep {

struct RowRun {
  Index first = 0;
  Index count = 0;
};

// The rows that a batch needs of a table, each only once although its samples may overlap.
struct NeededRows {
  std::vector<RowRun> runs;  // in the table's order
  Index count = 0;
};

// Sample i has lengths[i] rows from first_rows[i] on, or one row if `lengths` is null. Each entry of `first_rows` is
// replaced by that row's place among those needed.
NeededRows find_needed_rows(std::span<Index> first_rows, const int* lengths);

// Fills `to` with the runs, one after another, on several threads if they are long.
void write_runs(const TableRows& rows, std::span<const RowRun> runs, Matrix to);

}  // namespace lockstep
