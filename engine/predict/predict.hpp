// Applies a trained model to a file. The predictions are written as they are made, so their number does not affect
// the memory that is needed.
#pragma once

#include <functional>

#include "engine/data/prepare/image_data.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::predict {

struct TrainedModel {
  DataRecipe recipe;
  DataShape shape;
  bool takes_single_rows = false;
  bool is_autoencoder = false;  // its prediction is then the reconstruction error
  // Makes the model with its weights, for sequences of up to `longest` steps or for images of one size.
  std::function<std::unique_ptr<Model>(int longest, Platform& platform, ImageSize size)> build;
};

struct PredictOptions {
  std::filesystem::path data;
  std::filesystem::path out;
  std::optional<ImageLayout> layout;
  DataOptions reading;  // the batch size, and whatever differs from the way the training file was read
};

struct PredictionResult {
  Index count = 0;
  Index scored = 0;      // predictions that had a target
  double score_sum = 0;  // over those: 1 for a correct class, or the mean squared error in the targets' units
  std::vector<std::string> descriptions;
  std::vector<std::string> notes;
};

// The first writes a CSV file, and the second a .npy file in the layout of the input. A prediction that is not finite
// is an InputError that names its sample, and then no file is written.
PredictionResult predict_sequences(const PredictOptions& options, const TrainedModel& trained, Platform& platform);
PredictionResult predict_images(const PredictOptions& options, const TrainedModel& trained, Platform& platform);

}  // namespace lockstep::predict
