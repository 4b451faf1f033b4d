#pragma once

#include "engine/layers/context.hpp"

namespace lockstep {

// Cross-entropy if the targets are labels, else mean squared error. Adds this batch's part of the mean over
// `global_targets` rows to *loss, and returns the gradient of the outputs.
Tensor apply_loss(ConstMatrix outputs, ConstMatrix targets, Index global_targets, float* loss, DType gradient_type,
                  const Context& context);

}  // namespace lockstep
