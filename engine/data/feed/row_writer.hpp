// Standardises a table's rows into host memory, on several threads if there are many.
#pragma once

#include <deque>
#include <span>

#include "engine/data/source.hpp"
#include "kernels/runtime/worker_thread.hpp"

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

class RowWriter {
 public:
  explicit RowWriter(int most_threads) : most_threads_(most_threads) {}

  // Fills `to` with the runs, one after another.
  void write(const TableRows& rows, std::span<const RowRun> runs, Matrix to);

 private:
  int most_threads_;
  std::deque<WorkerThread> threads_;  // beside the caller's; started when they are first needed
};

}  // namespace lockstep
