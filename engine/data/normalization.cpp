#include "engine/data/normalization.hpp"

#include <cmath>

namespace lockstep {

ColumnScaling ColumnScaling::identity(Index cols) { return {std::vector(cols, 0.0F), std::vector(cols, 1.0F)}; }

ColumnScaling ColumnScaling::measure(std::span<const float> rows, Index cols) {
  // Sums are of differences from the first row. A constant column then has exactly zero variance, and a large offset,
  // such as a timestamp's, does not swallow a small one.
  std::vector<double> sums(cols);
  std::vector<double> squares(cols);
  for (Index first = 0; first < std::ssize(rows); first += cols) {
    for (Index col = 0; col < cols; ++col) {
      const double difference = static_cast<double>(rows[first + col]) - rows[col];
      sums[col] += difference;
      squares[col] += difference * difference;
    }
  }

  ColumnScaling scaling = identity(cols);
  for (Index col = 0; col < cols; ++col) {
    const double count = static_cast<double>(rows.size()) / static_cast<double>(cols);
    const double shift = sums[col] / count;
    const auto deviation = static_cast<float>(std::sqrt(squares[col] / count - shift * shift));
    scaling.mean[col] = static_cast<float>(rows[col] + shift);
    if (std::isnormal(deviation)) scaling.deviation[col] = deviation;
  }
  return scaling;
}

void ColumnScaling::apply(std::span<float> rows) const {
  for (std::size_t first = 0; first < rows.size(); first += mean.size()) {
    for (std::size_t col = 0; col < mean.size(); ++col) {
      rows[first + col] = static_cast<float>((static_cast<double>(rows[first + col]) - mean[col]) / deviation[col]);
    }
  }
}

Normalization Normalization::identity(const SequenceSet& set) {
  return {ColumnScaling::identity(set.channels), ColumnScaling::identity(set.target_cols)};
}

Normalization Normalization::measure(const SequenceSet& training_set) {
  return {ColumnScaling::measure(training_set.values, training_set.channels),
          ColumnScaling::measure(training_set.targets, training_set.target_cols)};
}

void Normalization::apply(SequenceSet& set) const {
  inputs.apply(set.values);
  targets.apply(set.targets);
}

}  // namespace lockstep
