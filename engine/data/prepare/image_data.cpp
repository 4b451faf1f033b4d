#include "engine/data/prepare/image_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/data/prepare/epoch_order.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/host_floats.hpp"

namespace lockstep {
namespace {

class ImageSource : public SampleSource {
 public:
  ImageSource(EpochOrder order, Index inputs, Index outputs)
      : order_(std::move(order)), shape_{Task::regress, inputs, outputs, false, 1} {}

  DataShape shape() const override { return shape_; }
  Index steps_per_epoch() const override { return order_.steps_per_epoch(); }
  std::vector<Sample> draw(Index step) override {
    std::vector<Sample> samples;
    for (const Index id : order_.at(step)) samples.push_back({id, 1});
    return samples;
  }
  SampleOrigin origin_of(Index id) const override {
    return {std::to_string(id + 1), fmt::format("image {}", id + 1), id};
  }

 private:
  EpochOrder order_;
  DataShape shape_;
};

// An image is a function of its number, so it is made anew on the device whenever its turn comes.
class BuiltInImages final : public ImageSource {
 public:
  BuiltInImages(EpochOrder order, const ImageOptions& options, RandomKey key)
      : ImageSource(std::move(order), options.inputs * options.size.pixels(), options.outputs * options.size.pixels()),
        recipe_{.key = key, .size = options.size, .noise = options.noise} {}

  bool fills_on_device() const override { return true; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    launch(NoisyImages{layout.device.ids, recipe_.key, recipe_.size, recipe_.noise, inputs, targets}, stream);
  }

 private:
  NoisyImages recipe_;
};

struct ImagePairs {
  static ImagePairs open(const std::filesystem::path& inputs, const std::optional<std::filesystem::path>& targets,
                         std::optional<ImageLayout> layout) {
    ImagePairs pairs{{inputs, layout}, {targets.value_or(inputs), layout}, !targets};
    check_same_size(pairs.inputs, pairs.targets);
    return pairs;
  }

  Normalization scan(Fingerprint& fingerprint) const {
    const ColumnScaling of_inputs = inputs.scan(fingerprint);
    return {of_inputs, noisy ? of_inputs : targets.scan(fingerprint)};
  }
  std::string describe() const {
    return inputs.describe() +
           (noisy ? ", to be denoised" : fmt::format(", to {}", counted(targets.channels(), "channel")));
  }

  ImageFile inputs;
  ImageFile targets;
  bool noisy;
};

class StoredImages final : public ImageSource {
 public:
  // `noise` has a standard deviation for each channel.
  StoredImages(EpochOrder order, ImagePairs files, Normalization scaling, std::vector<float> noise, RandomKey key)
      : ImageSource(std::move(order), files.inputs.values_per_image(), files.targets.values_per_image()),
        files_(std::move(files)),
        scaling_(std::move(scaling)),
        noise_(std::move(noise)),
        key_(key) {}

  bool fills_on_device() const override { return false; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    stream.call([this, ids = layout.host.ids, inputs, targets] {
      std::vector<float> values(inputs.cols);
      for (Index row = 0; row < inputs.rows; ++row) {
        files_.targets.read(ids[row], scaling_.targets,
                            {targets.at<float>(row), static_cast<std::size_t>(targets.cols)});
        if (files_.noisy) {
          add_noise(targets.at<float>(row), key_.child(ids[row]), values);
        } else {
          files_.inputs.read(ids[row], scaling_.inputs, values);
        }
        with_host_type(inputs.dtype, [&]<class Value>(Value) {
          std::ranges::transform(values, inputs.at<Value>(row), rounded_to<Value>);
        });
      }
    });
  }

 private:
  void add_noise(const float* clean, RandomKey image, std::span<float> noisy) const {
    for (std::size_t channel = 0; channel < noise_.size(); ++channel) {
      const float deviation = noise_[channel];
      for (std::size_t at = channel; at < noisy.size(); at += noise_.size()) {
        noisy[at] = clean[at] + image_noise(image, static_cast<Index>(at), deviation);
      }
    }
  }

  ImagePairs files_;
  Normalization scaling_;
  std::vector<float> noise_;
  RandomKey key_;
};

EpochOrder training_order(Index images, const DataOptions& data) {
  return {images, data.batch, data.shuffle ? std::optional(RandomKey(data.seed, RandomUse::shuffle)) : std::nullopt};
}

ImageData built_in_images(const DataOptions& data, const ImageOptions& options) {
  ImageData loaded{.size = options.size, .inputs = options.inputs, .outputs = options.outputs};
  loaded.sources.train = std::make_unique<BuiltInImages>(training_order(options.images, data), options,
                                                         RandomKey(data.seed, RandomUse::data));
  loaded.sources.descriptions = {fmt::format("built-in workload: {} of {} x {}, {}, to be denoised",
                                             counted(options.images, "image"), options.size.height, options.size.width,
                                             counted(options.inputs, "channel"))};
  return loaded;
}

}  // namespace

ImageData load_image_data(const DataOptions& data, const ImageOptions& options) {
  if (!data.train) return built_in_images(data, options);

  const ImagePairs train = ImagePairs::open(*data.train, options.train_targets, options.layout);
  ImageData loaded{.size = train.inputs.size(), .inputs = train.inputs.channels(), .outputs = train.targets.channels()};
  SequenceData& sources = loaded.sources;
  Fingerprint fingerprint;
  sources.normalization = train.scan(fingerprint);
  std::vector<float> noise(loaded.inputs, options.noise);
  if (!data.normalize) {
    std::ranges::transform(sources.normalization.inputs.deviation, noise.begin(),
                           [&](float each) { return each * options.noise; });
    sources.normalization = {ColumnScaling::identity(loaded.inputs), ColumnScaling::identity(loaded.outputs)};
  }
  if (data.recipe && data.normalize) {
    const Normalization& saved = data.recipe->normalization;
    if (std::ssize(saved.inputs.mean) != loaded.inputs || std::ssize(saved.targets.mean) != loaded.outputs)
      throw InputError(fmt::format("{} does not go with the saved model: their channels differ", train.describe()));
    for (Index channel = 0; channel < loaded.inputs; ++channel)
      noise[channel] *= sources.normalization.inputs.deviation[channel] / saved.inputs.deviation[channel];
    sources.normalization = saved;
  }
  const RandomKey key(data.seed, RandomUse::data);
  sources.train = std::make_unique<StoredImages>(training_order(train.inputs.count(), data), train,
                                                 sources.normalization, noise, key.child(0));
  sources.descriptions = {train.describe()};
  loaded.train_count = train.inputs.count();

  if (data.valid) {
    const ImagePairs valid = ImagePairs::open(*data.valid, options.valid_targets, options.layout);
    if (valid.inputs.size() != loaded.size || valid.inputs.channels() != loaded.inputs ||
        valid.targets.channels() != loaded.outputs) {
      throw InputError(fmt::format("{} needs the size and channels of {}, but they are {}; and {}", setting::kValid,
                                   setting::kTrain, valid.describe(), train.describe()));
    }
    valid.scan(fingerprint);
    sources.valid = std::make_unique<StoredImages>(EpochOrder(valid.inputs.count(), data.batch, std::nullopt), valid,
                                                   sources.normalization, noise, key.child(1));
    sources.descriptions.push_back(valid.describe());
    loaded.valid_count = valid.inputs.count();
  }
  sources.fingerprint = fingerprint.value();
  return loaded;
}

std::unique_ptr<SampleSource> images_in_order(const ImageFile& file, const ColumnScaling& scaling, int batch) {
  return std::make_unique<StoredImages>(EpochOrder(file.count(), batch, std::nullopt), ImagePairs{file, file, false},
                                        Normalization{scaling, scaling}, std::vector<float>(), RandomKey());
}

}  // namespace lockstep
