// Measures a file's samples in one pass before training, and tells the user what was read.
#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/samples.hpp"
#include "engine/data/read/data_file.hpp"
#include "engine/io/fingerprint.hpp"

namespace lockstep {

struct SampleStatistics {
  ColumnStatistics inputs;   // over the selection's steps, each once however many windows have it
  ColumnStatistics targets;  // over the samples' targets; no columns for classes
};

// Also adds the values, and how they make up the samples, to `fingerprint`.
SampleStatistics measure_samples(const Selection& selection, const SampleList& samples, bool target_per_step,
                                 Fingerprint& fingerprint);

// A column can be constant only because fp32 lost its digits, as with seconds since 1970, so the user is told.
std::vector<std::string> constant_column_notes(const SampleStatistics& statistics,
                                               const std::optional<TableColumns>& columns);

// "100 sequences of 128 to 362 steps, 17731 windows of 30"
std::string describe_samples(const Selection& selection, const SampleList& samples);

// The file's line, and the details under it. `file` has given its set to `selection`, and gains a note if there
// are sequences that no window fits.
std::vector<std::string> describe_file(DataFile& file, const Selection& selection, const SampleList& samples);

}  // namespace lockstep
