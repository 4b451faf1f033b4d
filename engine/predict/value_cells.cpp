#include "engine/predict/value_cells.hpp"

#include <limits>

#include "engine/data/prepare/estimate.hpp"

namespace lockstep::predict {

ValueCells::ValueCells(const DataRecipe& recipe)
    : recipe_(recipe),
      levels_(recipe.rules.samples.quantiles),
      targets_(std::ssize(recipe.normalization.targets.mean)) {}

bool ValueCells::take(const float* outputs, std::span<const float> offsets) {
  offsets_.assign(offsets.begin(), offsets.end());
  points_.clear();
  quantiles_.clear();
  for (Index target = 0; target < targets_; ++target) {
    const auto value_of = [&](double output) {
      return output * recipe_.normalization.targets.deviation[target] + offsets[target];
    };
    const Estimate estimate(outputs, levels_);
    points_.push_back(value_of(estimate.point()));
    for (const float output : estimate.outputs()) quantiles_.push_back(value_of(output));
    outputs += estimate.outputs().size();
  }
  return std::ranges::all_of(quantiles_,
                             [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); });
}

std::string ValueCells::heading(const std::string& word, Index target) const {
  const std::optional<TableColumns>& columns = recipe_.rules.columns;
  return targets_ == 1
             ? word
             : fmt::format("{}_{}", word, columns ? columns->targets[target].name : std::to_string(target + 1));
}

void ValueCells::write_headings(CsvLines& lines, bool with_truth) const {
  for (Index target = 0; target < targets_ && targets_ > 1; ++target) lines.add_text(heading("prediction", target));
  for (Index target = 0; target < targets_; ++target) {
    for (const float level : levels_) lines.add_text(heading(fmt::format("quantile_{}", level), target));
  }
  for (Index target = 0; target < targets_ && with_truth; ++target) lines.add_text(heading("target", target));
}

void ValueCells::write(CsvLines& lines, std::span<const float> truth, PredictionResult& result) const {
  for (Index target = 0; target < targets_ && targets_ > 1; ++target) lines.add_number(points_[target]);
  for (std::size_t at = 0; at < quantiles_.size() && !levels_.empty(); ++at) lines.add_number(quantiles_[at]);
  if (truth.empty()) return;
  double squares = 0;
  double naive_squares = 0;
  double covered = 0;
  const Index count = std::ssize(quantiles_) / targets_;
  for (Index target = 0; target < targets_; ++target) {
    const double value = truth[target];
    lines.add_number(value);
    squares += std::pow(points_[target] - value, 2);
    naive_squares += std::pow(offsets_[target] - value, 2);
    covered += quantiles_[target * count] <= value && value <= quantiles_[(target + 1) * count - 1] ? 1 : 0;
  }
  if (!std::isfinite(squares)) return;
  const auto add_mean = [&](std::optional<double>& sum, double terms) {
    sum = sum.value_or(0) + terms / static_cast<double>(targets_);
  };
  ++result.scored;
  result.score_sum += squares / static_cast<double>(targets_);
  if (recipe_.rules.samples.horizon > 0) add_mean(result.naive_sum, naive_squares);
  if (count > 1) add_mean(result.covered_sum, covered);
}

}  // namespace lockstep::predict
