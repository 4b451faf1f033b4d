// Predictions for images, as a .npy file of fp32 values.
#include <cmath>

#include "engine/data/read/missing.hpp"
#include "engine/io/files.hpp"
#include "engine/io/npy.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/predict.hpp"
#include "engine/train/inference.hpp"

namespace lockstep::predict {
namespace {

ImageFile open_images(const std::filesystem::path& path, std::optional<ImageLayout> layout, Index channels) {
  ImageFile images(path, layout);
  if (images.channels() != channels) {
    throw InputError(fmt::format("{}, but the model needs {}; if the axes were misread, pass {} nchw or nhwc",
                                 images.describe(), counted(channels, "channel"), setting::kLayout));
  }
  Fingerprint unused;
  images.scan(unused);  // which finds any pixel that is not finite
  return images;
}

// The input's axes. Grey images gain an axis if their predictions have several channels.
std::vector<Index> output_shape(const ImageFile& images, Index channels) {
  std::vector<Index> shape = images.array().shape();
  if (shape.size() < 4 && channels == 1) return shape;
  shape = {images.count(), images.size().height, images.size().width};
  shape.insert(images.layout() == ImageLayout::nchw ? shape.begin() + 1 : shape.end(), channels);
  return shape;
}

double mean_squared_error(std::span<const float> values, const ImageFile& targets, Index image) {
  std::vector<float> wanted(values.size());
  targets.read(image, ColumnScaling::identity(targets.channels()), wanted);
  double sum = 0;
  for (std::size_t at = 0; at < values.size(); ++at) sum += std::pow(double{values[at]} - wanted[at], 2);
  return sum / static_cast<double>(values.size());
}

}  // namespace

PredictionResult predict_images(const PredictOptions& options, const TrainedModel& trained, Platform& platform) {
  const Index channels = trained.shape.outputs;
  const ImageFile images = open_images(options.data, options.layout, trained.shape.inputs);
  std::optional<ImageFile> targets;
  if (const auto& path = options.reading.train_arrays.targets) {
    check_same_size(images, targets.emplace(open_images(*path, options.layout, channels)));
  }
  const std::unique_ptr<Model> model = trained.build(1, platform, images.size());
  const ColumnScaling& scaling = trained.recipe.normalization.targets;
  const std::unique_ptr<SampleSource> source =
      images_in_order(images, trained.recipe.normalization.inputs, options.reading.batch);

  PredictionResult result{
      .count = images.count(), .scored = targets ? images.count() : 0, .descriptions = {images.describe()}};
  const Index pixels = images.size().pixels();
  std::vector<float> image(pixels * channels);
  std::vector<float> planes(image.size());
  write_file_atomically(options.out, [&](OutputFile& out) {
    out.write(float_npy_header(output_shape(images, channels)));
    infer(platform, *model, *source, 1, [&](const Batch& batch, ConstMatrix outputs) {
      const std::vector<float> values = download<float>(outputs, platform.compute());
      for (const int slot : slots_by_id(batch.layout.host)) {
        const Index id = batch.layout.host.ids[slot];
        for (Index at = 0; at < std::ssize(image); ++at) {
          const Index channel = at % channels;
          image[at] = values[slot * std::ssize(image) + at] * scaling.deviation[channel] + scaling.mean[channel];
          planes[channel * pixels + at / channels] = image[at];
        }
        if (first_gap(image, channels)) throw not_finite(fmt::format("image {} (counted from 0)", id));
        if (targets) result.score_sum += mean_squared_error(image, *targets, id);
        const std::span ordered(images.layout() == ImageLayout::nchw ? planes : image);
        out.write({reinterpret_cast<const char*>(ordered.data()), ordered.size_bytes()});
      }
    });
  });
  return result;
}

}  // namespace lockstep::predict
