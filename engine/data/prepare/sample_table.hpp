// The rows that a model is given, made from a set's rows as they are asked for.
#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/sample_rules.hpp"

namespace lockstep {

enum class BatchTargets {
  from_set,  // if the model wants one for each step but the set has one for each sequence, it is repeated
  inputs,    // for an autoencoder
  none,      // for a prediction; they are left undefined
};

// A forecast from `row` predicts the change from this value, which is also the naive forecast.
inline float last_known_value(const SequenceSet& set, const SampleRules& rules, Index row, Index target) {
  return set.inputs.held[row * set.inputs.cols + rules.target_inputs[target]];
}

// `weights` is empty, or has a weight for each RowRange::sequence and target.
SampleTable make_sample_table(const std::shared_ptr<const SequenceSet>& set, BatchTargets targets,
                              const DataShape& shape, const Normalization& normalization, const SampleRules& rules,
                              std::vector<float> weights = {});

}  // namespace lockstep
