// The CSV file that `lockstep predict` writes. docs/predict.md lists its columns.
#pragma once

#include "engine/data/prepare/recipe.hpp"
#include "engine/predict/outputs.hpp"

namespace lockstep::predict {

struct PredictionFile {
  std::string text;
  Index scored = 0;  // rows that have a target
  std::optional<double> accuracy;
  std::optional<double> rmse;  // in the targets' own units
};

// An output that is not finite is an InputError that names its sample.
PredictionFile make_prediction_file(const Outputs& outputs, const SequenceSet& set, const DataRecipe& recipe);

}  // namespace lockstep::predict
