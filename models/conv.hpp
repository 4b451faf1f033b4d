// From an image to an image of the same size, through 3 x 3 convolutions with a ReLU between them. In PyTorch:
//
//   self.layers = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(channels))
//
// To the engine an image is a sample of one row, channels last.
#pragma once

#include "engine/layers/model.hpp"

namespace lockstep {

struct ConvOptions {
  std::vector<Index> channels{1, 32, 32, 32, 1};  // from the input to the output
  ImageSize size;
  bool only_cudnn = false;

  // The weights serve images of any size.
  static ConvOptions from(const ModelDescription& description, ImageSize size);
};

ModelDefinition define_model(const ConvOptions& options);

}  // namespace lockstep
