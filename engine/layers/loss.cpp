#include "engine/layers/loss.hpp"

namespace lockstep {

Tensor Loss::apply(ConstMatrix outputs, ConstMatrix targets, Index global_targets, float* loss, DType gradient_type,
                   const Context& context) const {
  Tensor gradient = context.tensor(gradient_type, outputs.rows, outputs.cols);
  const auto scale = static_cast<float>(1.0 / static_cast<double>(global_targets * targets.cols));
  evaluate({outputs, targets, scale, loss, gradient}, context);
  return gradient;
}

void StandardLoss::evaluate(const LossPass& pass, const Context& context) const {
  if (pass.targets.dtype == DType::i32) return launch(CrossEntropy{pass}, context.stream);
  launch(MeanSquaredError{pass}, context.stream);
}

}  // namespace lockstep
