// Applies a trained model to a file. The predictions are written as they are made, so their number does not affect
// the memory that is needed.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/data/prepare/image_data.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::predict {

struct TrainedModel {
  DataRecipe recipe;
  DataShape shape;  // for images, its inputs and outputs are the channels of one pixel
  bool takes_single_rows = false;
  bool is_autoencoder = false;  // its prediction is then the reconstruction error
  // Makes the model with its weights, for sequences of up to `longest` steps or for images of one size. Call it once.
  std::function<std::unique_ptr<Model>(int longest, Platform& platform, ImageSize size)> build;
};

struct PredictOptions {
  std::filesystem::path data;
  std::filesystem::path out;
  std::optional<ImageLayout> layout;
  DataOptions reading;    // the batch size, and whatever differs from the way the training file was read
  bool backtest = false;  // a forecaster starts from every origin that has its truth, and not from the last
};

struct PredictionResult {
  Index count = 0;
  Index scored = 0;      // predictions that had a target
  double score_sum = 0;  // over those: 1 for a correct class, or the mean squared error in the targets' units
  std::optional<double> naive_sum;    // the same for the naive forecast
  std::optional<double> covered_sum;  // the share of the targets that lie between the outer quantiles
  std::vector<std::string> descriptions;
  std::vector<std::string> notes;
};

// A batch is packed by length. These are its slots in the order of the samples.
inline std::vector<int> slots_by_id(const PackedIndex& index) {
  std::vector<int> slots(index.sequences);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](int slot) { return index.ids[slot]; });
  return slots;
}

inline InputError not_finite(const std::string& sample) {
  return InputError{"the prediction for " + sample + " is not finite; are its values far outside those of training?"};
}

// The first two write a CSV file, and the third a .npy file in the layout of the input. A prediction that is not finite
// is an InputError that names its sample, and then no file is written.
PredictionResult predict_sequences(const PredictOptions& options, const TrainedModel& trained, Platform& platform);
PredictionResult predict_forecasts(const PredictOptions& options, const TrainedModel& trained, Platform& platform);
PredictionResult predict_images(const PredictOptions& options, const TrainedModel& trained, Platform& platform);

}  // namespace lockstep::predict
