#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "engine/data/source.hpp"

namespace lockstep {

// A data set in host memory: sequences of any lengths, each with one label or one row of target values.
struct SequenceSet {
  Task task = Task::classify;
  Index channels = 0;
  std::vector<float> values;     // [all steps of all sequences, channels]
  std::vector<Index> starts{0};  // each sequence's first step, and then the total

  std::vector<std::string> classes;
  std::vector<int> labels;
  Index target_cols = 0;
  std::vector<float> targets;  // [sequences, target_cols]

  Index size() const { return std::ssize(starts) - 1; }
  int length(Index sequence) const { return static_cast<int>(starts[sequence + 1] - starts[sequence]); }
  // Of the shortest and the longest sequence.
  std::pair<int, int> length_range() const {
    std::pair range{length(0), length(0)};
    for (Index sequence = 1; sequence < size(); ++sequence) {
      range = {std::min(range.first, length(sequence)), std::max(range.second, length(sequence))};
    }
    return range;
  }
  std::span<const float> step(Index sequence, Index step) const {
    return std::span(values).subspan((starts[sequence] + step) * channels, channels);
  }
};

}  // namespace lockstep
