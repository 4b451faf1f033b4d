// The rows of a file that samples can be cut from. Training, validation and prediction all begin here.
#pragma once

#include "engine/data/prepare/sample_rules.hpp"
#include "engine/data/prepare/samples.hpp"
#include "engine/data/read/data_file.hpp"

namespace lockstep {

// Repairs a forecast's inputs, and finds the gaps in time. `set` is that of `file`, which gains notes. A forecast's
// rules take the spacing of the times if they have none, and otherwise the times must have theirs.
Selection select_usable_rows(const std::shared_ptr<SequenceSet>& set, DataFile& file, const ReadOptions& read,
                             SampleRules& rules);

}  // namespace lockstep
