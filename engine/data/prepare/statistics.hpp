// Measures a file's samples, in one pass before training.
#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/samples.hpp"
#include "engine/data/read/table_options.hpp"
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

}  // namespace lockstep
