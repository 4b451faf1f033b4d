#include "engine/data/read/image_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/data/read/missing.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

constexpr Index kMostValuesPerImage = std::numeric_limits<int>::max();

}  // namespace

ImageFile::ImageFile(const std::filesystem::path& path, std::optional<ImageLayout> layout) : array_(path) {
  constexpr Index kMostColours = 4;
  std::vector<Index> axes = array_.shape();
  if (array_.kind() == NpyArray::Kind::text || axes.size() < 2 || axes.size() > 4 || array_.size() == 0) {
    throw InputError(fmt::format(
        "{} holds {} of the shape {}; images are numbers of the shape (images, channels, height, width) or (images, "
        "height, width)",
        path.string(), array_.dtype(), array_.shape_text()));
  }
  if (axes.size() > 2) count_ = axes.front();
  if (axes.size() == 4) {
    layout_ =
        layout.value_or(axes[1] > kMostColours && axes[3] <= kMostColours ? ImageLayout::nhwc : ImageLayout::nchw);
    if (layout_ == ImageLayout::nhwc) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    channels_ = axes[1];
  }
  if (array_.size() / count_ > kMostValuesPerImage) {
    throw InputError(fmt::format("{}: an image has over 2^31 values; cut it into tiles", path.string()));
  }
  size_ = {static_cast<int>(axes[axes.size() - 2]), static_cast<int>(axes.back())};
}

std::string ImageFile::describe() const {
  return fmt::format("{}: {} of {} x {}, {}", array_.path().filename().string(), counted(count_, "image"), size_.height,
                     size_.width, counted(channels_, "channel"));
}

void ImageFile::read(Index image, const ColumnScaling& scaling, std::span<float> values) const {
  const Index pixels = size_.pixels();
  const bool planar = layout_ == ImageLayout::nchw && channels_ > 1;
  std::vector<float> planes(planar ? values.size() : 0);
  array_.read(image * values_per_image(), planar ? planes : values);
  for (Index channel = 0; channel < channels_; ++channel) {
    const float mean = scaling.mean[channel];
    const float scale = 1 / scaling.deviation[channel];
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      float& value = values[pixel * channels_ + channel];
      value = ((planar ? planes[channel * pixels + pixel] : value) - mean) * scale;
    }
  }
}

ColumnScaling ImageFile::scan(Fingerprint& fingerprint) const {
  ColumnStatistics channels(channels_);
  std::vector<float> values(values_per_image());
  for (Index image = 0; image < count_; ++image) {
    read(image, ColumnScaling::identity(channels_), values);
    if (const std::optional<Gap> gap = first_gap(values, channels_)) {
      throw InputError(fmt::format(
          "{}: image {} is not finite at line {}, column {}, channel {}, all counted from 0; fill that pixel in",
          array_.path().string(), image, gap->step / size_.width, gap->step % size_.width, gap->channel));
    }
    fingerprint.add(std::as_bytes(std::span(values)));
    channels.add(values);
  }
  return channels.scaling();
}

void check_same_size(const ImageFile& images, const ImageFile& targets) {
  if (images.count() == targets.count() && images.size() == targets.size()) return;
  throw InputError(fmt::format("each image needs a target of its own size, but the files are {} and {}",
                               images.describe(), targets.describe()));
}

void check_image_size(ImageSize size, Index channels) {
  if (size.pixels() <= kMostValuesPerImage / channels) return;
  throw InputError(fmt::format("an image of {} x {} with {} has over 2^31 values; use smaller images or fewer channels",
                               size.height, size.width, counted(channels, "channel")));
}

}  // namespace lockstep
