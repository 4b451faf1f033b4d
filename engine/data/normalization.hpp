#pragma once

#include <span>
#include <vector>

#include "engine/data/sequence_set.hpp"

namespace lockstep {

// value -> (value - mean) / deviation, column by column.
struct ColumnScaling {
  std::vector<float> mean;
  std::vector<float> deviation;

  static ColumnScaling identity(Index cols);
  // The population's standard deviation. A constant column gets 1, so it becomes zeros.
  static ColumnScaling measure(std::span<const float> rows, Index cols);
  void apply(std::span<float> rows) const;
};

struct Normalization {
  ColumnScaling inputs;
  ColumnScaling targets;  // no columns for classification

  static Normalization identity(const SequenceSet& set);
  // Over all steps of all sequences.
  static Normalization measure(const SequenceSet& training_set);
  void apply(SequenceSet& set) const;
};

}  // namespace lockstep
