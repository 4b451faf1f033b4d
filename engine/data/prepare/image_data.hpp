// From .npy images, or none, to the sources of a run. A sample is one row: a whole image, channels last.
#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/data/read/image_file.hpp"

namespace lockstep {

struct ImageOptions {
  // Without targets, an image is its own target, and the input is that image with noise.
  std::optional<std::filesystem::path> train_targets;
  std::optional<std::filesystem::path> valid_targets;
  std::optional<ImageLayout> layout;
  float noise = 0.5F;  // in standard deviations of the image

  // The built-in workload.
  Index images = 9;
  ImageSize size;
  Index inputs = 1;
  Index outputs = 1;
};

struct ImageData {
  SequenceData sources;  // the normalisation has a column a channel
  ImageSize size;
  Index inputs = 0;  // channels
  Index outputs = 0;
  Index train_count = 0;  // of the images in files
  Index valid_count = 0;
};

ImageData load_image_data(const DataOptions& data, const ImageOptions& options);

}  // namespace lockstep
