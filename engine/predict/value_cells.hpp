// The cells of a row that predicts values: the predictions, their quantiles and the truth.
#pragma once

#include "engine/data/prepare/recipe.hpp"
#include "engine/predict/csv_lines.hpp"
#include "engine/predict/predict.hpp"

namespace lockstep::predict {

class ValueCells {
 public:
  explicit ValueCells(const DataRecipe& recipe);

  // Takes a row's outputs, which are standardised differences from `offsets`. Returns whether all values are finite.
  bool take(const float* outputs, std::span<const float> offsets);
  // Of the first target.
  double prediction() const { return points_.front(); }

  // All the cells but that of the first prediction. `truth` is empty if the file has none; otherwise it is scored.
  void write_headings(CsvLines& lines, bool with_truth) const;
  void write(CsvLines& lines, std::span<const float> truth, PredictionResult& result) const;

 private:
  std::string heading(const std::string& word, Index target) const;

  const DataRecipe& recipe_;
  const std::vector<float>& levels_;
  Index targets_;
  std::vector<double> offsets_;
  std::vector<double> points_;
  std::vector<double> quantiles_;  // by target, and within it rising
};

}  // namespace lockstep::predict
