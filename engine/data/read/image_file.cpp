#include "engine/data/read/image_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

constexpr Index kMostValuesAnImage = std::numeric_limits<int>::max();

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
  if (array_.size() / count_ > kMostValuesAnImage) {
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
  array_.read(image * values_an_image(), planar ? planes : values);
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
  ColumnScaling scaling = ColumnScaling::identity(channels_);
  std::vector<float> values(values_an_image());
  // Sums are of differences from the first pixel, so that a constant channel has exactly no variance.
  std::vector<double> origin;
  std::vector<double> sums(channels_);
  std::vector<double> squares(channels_);
  for (Index image = 0; image < count_; ++image) {
    read(image, scaling, values);
    fingerprint.add(std::as_bytes(std::span(values)));
    if (image == 0) origin.assign(values.begin(), values.begin() + channels_);
    for (Index pixel = 0; pixel < size_.pixels(); ++pixel) {
      for (Index channel = 0; channel < channels_; ++channel) {
        const double difference = values[pixel * channels_ + channel] - origin[channel];
        if (!std::isfinite(difference)) {
          throw InputError(fmt::format(
              "{}: image {} is not finite at line {}, column {}, channel {}, all counted from 0; fill that pixel in",
              array_.path().string(), image, pixel / size_.width, pixel % size_.width, channel));
        }
        sums[channel] += difference;
        squares[channel] += difference * difference;
      }
    }
  }
  const auto pixels = static_cast<double>(count_ * size_.pixels());
  for (Index channel = 0; channel < channels_; ++channel) {
    const double shift = sums[channel] / pixels;
    const auto spread = static_cast<float>(std::sqrt(squares[channel] / pixels - shift * shift));
    scaling.mean[channel] = static_cast<float>(origin[channel] + shift);
    scaling.deviation[channel] = std::isnormal(spread) ? spread : 1;
  }
  return scaling;
}

void check_image_size(ImageSize size, Index channels) {
  if (size.pixels() <= kMostValuesAnImage / channels) return;
  throw InputError(fmt::format("an image of {} x {} with {} has over 2^31 values; use smaller images or fewer channels",
                               size.height, size.width, counted(channels, "channel")));
}

}  // namespace lockstep
