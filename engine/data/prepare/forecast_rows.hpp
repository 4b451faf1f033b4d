// Repairs the missing inputs of a table that was read for a forecast. Nothing is ever filled in from a later row.
#pragma once

#include "engine/data/prepare/samples.hpp"
#include "engine/data/read/data_file.hpp"

namespace lockstep {

struct ForecastRows {
  // Of each sequence, the rows from where every input has had a value to the last in which anything was observed. Rows
  // after those are the future: they have only a time, and the inputs that are known in advance.
  std::vector<Selection::Part> parts;
  std::vector<Index> unusable;  // rows that MissingPolicy::drop leaves out
};

// A target's input is its last known value under every policy but `error`. It counts in `file` what it repairs.
ForecastRows repair_for_forecast(SequenceSet& set, MissingPolicy policy, DataFile& file);

}  // namespace lockstep
