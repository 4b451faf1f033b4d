#include "engine/data/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "engine/io/all_finite.hpp"
#include "kernels/runtime/host_floats.hpp"

namespace lockstep {

ColumnScaling ColumnScaling::identity(Index cols) { return {std::vector(cols, 0.0F), std::vector(cols, 1.0F)}; }

void ColumnStatistics::add(std::span<const float> rows) {
  const std::size_t cols = sums_.size();
  const auto add_value = [&](std::size_t col, float value) {
    const double difference = value - first_[col];
    sums_[col] += difference;
    squares_[col] += difference * difference;
  };
  // Nearly all pieces are whole, and their loop is vectorised.
  if (std::ranges::find(counts_, 0) == counts_.end() && all_finite(rows)) {
    for (std::size_t first = 0; first < rows.size(); first += cols) {
      for (std::size_t col = 0; col < cols; ++col) add_value(col, rows[first + col]);
    }
    for (Index& count : counts_) count += static_cast<Index>(rows.size() / cols);
    return;
  }
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (!std::isfinite(rows[at])) continue;
    if (counts_[at % cols]++ == 0) first_[at % cols] = rows[at];
    add_value(at % cols, rows[at]);
  }
}

double ColumnStatistics::deviation(Index col) const {
  const auto count = static_cast<double>(std::max<Index>(counts_[col], 1));
  const double shift = sums_[col] / count;
  return std::sqrt(std::max(squares_[col] / count - shift * shift, 0.0));
}

ColumnScaling ColumnStatistics::scaling() const {
  ColumnScaling scaling = ColumnScaling::identity(cols());
  for (Index col = 0; col < cols(); ++col) {
    if (counts_[col] == 0) continue;
    scaling.mean[col] = static_cast<float>(first_[col] + sums_[col] / static_cast<double>(counts_[col]));
    if (const auto spread = static_cast<float>(deviation(col)); std::isnormal(spread)) scaling.deviation[col] = spread;
  }
  return scaling;
}

std::vector<float> ColumnStatistics::constants() const {
  std::vector<float> values(first_.size(), NAN);
  for (Index col = 0; col < std::ssize(values); ++col) {
    if (is_constant(col)) values[col] = static_cast<float>(first_[col]);
  }
  if (std::ranges::all_of(values, [](float value) { return std::isnan(value); })) values.clear();
  return values;
}

Standardizer::Standardizer(const ColumnScaling& scaling) : mean_(scaling.mean.begin(), scaling.mean.end()) {
  for (const float deviation : scaling.deviation) factor_.push_back(1.0 / deviation);
  for (Index col = 0; col < std::ssize(scaling.constant); ++col) {
    const float value = scaling.constant[col];
    if (!std::isnan(value)) constants_.emplace_back(col, static_cast<float>((value - mean_[col]) * factor_[col]));
  }
}

void Standardizer::apply(const float* values, Matrix to) const {
  const Index cols = std::ssize(mean_);
  const double* const mean = mean_.data();
  const double* const factor = factor_.data();
  with_host_type(to.dtype, [&]<class Value>(Value) {
    for (Index row = 0; row < to.rows; ++row) {
      const float* const from = values + row * cols;
      Value* const written = to.at<Value>(row);
      for (Index col = 0; col < cols; ++col)
        written[col] = rounded_to<Value>(static_cast<float>((from[col] - mean[col]) * factor[col]));
      for (const auto& [col, value] : constants_) written[col] = rounded_to<Value>(value);
    }
  });
}

}  // namespace lockstep
