// Scores a regression's outputs on the host: overall, by lead, by id and by target.
#pragma once

#include "comm/world/world.hpp"
#include "engine/data/prepare/sequence_data.hpp"
#include "engine/train/examples.hpp"

namespace lockstep {

class RegressionScores {
 public:
  // Of the validation source.
  explicit RegressionScores(const SequenceData& data);

  // Takes one batch's rows, and returns how many of their target values are known.
  Index add(const PackedIndex& index, std::span<const float> outputs, std::span<const float> targets);
  // Communicates. It leaves the count and the loss to the caller.
  Validation finish(const World& world);

 private:
  // Over some values of one target, in its own units.
  struct Sums {
    double count = 0;
    double squared = 0;
    double absolute = 0;
    double naive_squared = 0;
    double naive_absolute = 0;
    double truth = 0;  // less a number near it, so that its squares keep their digits
    double truth_squared = 0;
    double covered = 0;

    Sums& operator+=(const Sums& other);
  };

  Index add_row(Index sequence, Index row, const float* outputs, const float* targets);
  std::span<Sums> group(Index number) { return std::span(sums_).subspan(number * targets_, targets_); }
  NamedScores scores_of(std::span<const Sums> by_target, Index first_target = 0) const;

  DataShape shape_;
  const ColumnScaling& scaling_;
  const SampleList* samples_;  // null unless the targets are a file's
  SampleRules rules_;
  Index targets_;
  std::vector<std::string> target_names_;
  std::vector<double> offsets_;      // by target: what is taken off a forecast's truth
  std::vector<Index> sequences_;     // those that are scored by id, in the order of the samples
  std::map<Index, Index> group_of_;  // by RowRange::sequence
  std::vector<Sums> sums_;           // by target, for each lead and then for each id
  std::optional<Examples> examples_;
};

}  // namespace lockstep
