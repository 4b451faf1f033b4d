#pragma once

#include <optional>

#include "engine/data/normalization.hpp"
#include "engine/io/fingerprint.hpp"
#include "engine/io/npy.hpp"
#include "kernels/synthetic/images.hpp"

namespace lockstep {

// The axes of a 4-D array: images, channels, height and width, as in PyTorch, or with the channels last.
enum class ImageLayout { nchw, nhwc };

// The images of a .npy file, which stays mapped. A 3-D array holds grey images, and a 2-D array one.
class ImageFile {
 public:
  // By default a 4-D array is nchw, unless only its last axis is short enough to be colours. Throws an InputError.
  ImageFile(const std::filesystem::path& path, std::optional<ImageLayout> layout);

  const NpyArray& array() const { return array_; }
  ImageLayout layout() const { return layout_; }
  Index count() const { return count_; }
  Index channels() const { return channels_; }
  ImageSize size() const { return size_; }
  Index values_per_image() const { return channels_ * size_.pixels(); }
  std::string describe() const;

  // The values are standardised, and have their channels last.
  void read(Index image, const ColumnScaling& scaling, std::span<float> values) const;
  // Reads every image, and measures each channel. Throws an InputError at a value that is not finite.
  ColumnScaling scan(Fingerprint& fingerprint) const;

 private:
  NpyArray array_;
  ImageLayout layout_ = ImageLayout::nchw;
  Index count_ = 1;
  Index channels_ = 1;
  ImageSize size_;
};

// Throws an InputError unless each image has a target of its own size.
void check_same_size(const ImageFile& images, const ImageFile& targets);
// Throws an InputError if the largest tensor of a network with this many channels would be too large to index.
void check_image_size(ImageSize size, Index channels);

}  // namespace lockstep
