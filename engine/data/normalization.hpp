#pragma once

#include <span>
#include <vector>

#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// value -> (value - mean) / deviation, column by column.
struct ColumnScaling {
  std::vector<float> mean;
  std::vector<float> deviation;
  // The value of each column that was constant in training, and NaN for the others; or empty. Its weights have learnt
  // nothing of other values, so it keeps that one.
  std::vector<float> constant;

  static ColumnScaling identity(Index cols);
};

struct Normalization {
  ColumnScaling inputs;
  ColumnScaling targets;  // no columns for classification
};

// Measures columns whose rows come a piece at a time.
class ColumnStatistics {
 public:
  explicit ColumnStatistics(Index cols) : first_(cols), sums_(cols), squares_(cols), counts_(cols) {}

  Index cols() const { return std::ssize(sums_); }
  // Missing values are skipped.
  void add(std::span<const float> rows);
  Index count(Index col) const { return counts_[col]; }
  double deviation(Index col) const;
  // It uses the population's standard deviation. A constant column gets 1, so it becomes zeros.
  ColumnScaling scaling() const;
  std::vector<float> constants() const;  // as ColumnScaling has them
  bool is_constant(Index col) const { return squares_[col] == 0; }

 private:
  // Sums are of differences from the first value. A constant column then has exactly zero variance, and a large offset,
  // such as a timestamp's, does not swallow a small one.
  std::vector<double> first_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  std::vector<Index> counts_;
};

// A ColumnScaling in the form that is quickest to apply, as batches are filled.
class Standardizer {
 public:
  explicit Standardizer(const ColumnScaling& scaling);

  // `values` has as many rows as `to`.
  void apply(const float* values, Matrix to) const;

 private:
  std::vector<double> mean_;
  std::vector<double> factor_;
  std::vector<std::pair<Index, float>> constants_;  // a column, and its standardised value
};

}  // namespace lockstep
