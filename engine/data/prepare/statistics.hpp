// Measures a file's samples in one pass before training.
#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/features.hpp"
#include "engine/io/fingerprint.hpp"

namespace lockstep {

struct SampleStatistics {
  ColumnStatistics inputs;   // over the selection's steps, each once however many windows have it
  ColumnStatistics targets;  // over the samples' targets; no columns for classes
  bool has_missing_targets = false;
};

// Also adds the values, and how they make up the samples, to `fingerprint`.
SampleStatistics measure_samples(const Selection& selection, const SampleList& samples, bool target_per_step,
                                 Fingerprint& fingerprint);

// Of all the model's inputs, as count_inputs() has them.
ColumnScaling input_scaling(const SampleStatistics& statistics, const Features& features, int horizon);

// A forecast's targets are changes from the last known value. They keep their mean of 0, so that an untrained model
// starts near the naive forecast, and are divided by that forecast's RMSE.
ColumnScaling change_scaling(const SampleList& samples, const SampleRules& rules);

// The NSE loss divides each squared error by (s + 0.1 S)^2, where s is the deviation of that sequence's targets and S
// that of all (Kratzert et al. 2019). A sequence goes by the first of the selections that has it.
std::vector<float> nse_weights(std::span<const Selection> selections, const ColumnStatistics& all_targets,
                               const ColumnScaling& target_scaling);

}  // namespace lockstep
