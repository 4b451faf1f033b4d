// Linear layers with an activation between them. In PyTorch:
//
//   self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
#pragma once

#include "engine/layers/model.hpp"

namespace lockstep {

struct MlpOptions {
  std::vector<Index> widths{3, 128, 3};  // from the inputs to the outputs
  Activation activation = Activation::none;

  static MlpOptions from(const ModelDescription& description);
};

ModelDefinition define_model(const MlpOptions& options);

}  // namespace lockstep
