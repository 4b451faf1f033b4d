#include "engine/data/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/host_floats.hpp"

namespace lockstep {

ColumnScaling ColumnScaling::identity(Index cols) { return {std::vector(cols, 0.0F), std::vector(cols, 1.0F)}; }

void ColumnStatistics::add(std::span<const float> rows) {
  const std::size_t cols = sums_.size();
  if (first_.empty() && !rows.empty()) first_.assign(rows.data(), rows.data() + cols);
  for (std::size_t first = 0; first < rows.size(); first += cols, ++rows_) {
    for (std::size_t col = 0; col < cols; ++col) {
      const double difference = rows[first + col] - first_[col];
      sums_[col] += difference;
      squares_[col] += difference * difference;
    }
  }
}

ColumnScaling ColumnStatistics::scaling() const {
  ColumnScaling scaling = ColumnScaling::identity(std::ssize(sums_));
  const auto count = static_cast<double>(rows_);
  for (std::size_t col = 0; col < first_.size(); ++col) {
    const double shift = sums_[col] / count;
    const auto deviation = static_cast<float>(std::sqrt(squares_[col] / count - shift * shift));
    scaling.mean[col] = static_cast<float>(first_[col] + shift);
    if (std::isnormal(deviation)) scaling.deviation[col] = deviation;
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
