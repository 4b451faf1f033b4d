#include "engine/layers/loss.hpp"

#include "kernels/loss/loss.hpp"

namespace lockstep {

Tensor apply_loss(ConstMatrix outputs, ConstMatrix targets, Index global_targets, float* loss, DType gradient_type,
                  const Context& context) {
  Tensor gradient = context.tensor(gradient_type, outputs.rows, outputs.cols);
  const auto scale = static_cast<float>(1.0 / static_cast<double>(global_targets * targets.cols));
  if (targets.dtype == DType::i32) {
    launch(CrossEntropy{outputs, targets, scale, loss, gradient}, context.stream);
  } else {
    launch(MeanSquaredError{outputs, targets, scale, loss, gradient}, context.stream);
  }
  return gradient;
}

}  // namespace lockstep
