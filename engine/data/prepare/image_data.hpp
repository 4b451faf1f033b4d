// Makes a run's sources of images, from .npy files or from the built-in workload. A sample is one row, which holds a
// whole image with its channels last.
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
  SequenceData sources;  // the normalisation has a column for each channel
  ImageSize size;
  Index inputs = 0;  // channels
  Index outputs = 0;
  Index train_count = 0;  // of the images in files
  Index valid_count = 0;
};

ImageData load_image_data(const DataOptions& data, const ImageOptions& options);

// The file's images in their own order, for a prediction. The targets of its batches mean nothing.
std::unique_ptr<SampleSource> images_in_order(const ImageFile& file, const ColumnScaling& scaling, int batch);

}  // namespace lockstep
