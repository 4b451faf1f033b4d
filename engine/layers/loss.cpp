#include "engine/layers/loss.hpp"

#include <algorithm>

#include "kernels/loss/regression.hpp"

namespace lockstep {

Tensor Loss::apply(ConstMatrix outputs, const Batch& batch, Index global_targets, float* loss, DType gradient_type,
                   const Context& context) const {
  Tensor gradient = context.tensor(gradient_type, outputs.rows, outputs.cols);
  const auto scale =
      batch.known_targets != nullptr ? 1.0F : static_cast<float>(1.0 / static_cast<double>(global_targets));
  evaluate({outputs, batch.targets, scale, loss, gradient, batch.known_targets}, context);
  return gradient;
}

void StandardLoss::evaluate(const LossPass& pass, const Context& context) const {
  if (pass.targets.dtype == DType::i32) return launch(CrossEntropy{pass}, context.stream);
  if (data_.loss == LossKind::mse && pass.count == nullptr) return launch(MeanSquaredError{pass}, context.stream);
  RegressionLoss loss{pass, data_.loss, static_cast<int>(data_.outputs_a_value())};
  std::ranges::copy(data_.quantiles, loss.quantiles.begin());
  launch(loss, context.stream);
}

}  // namespace lockstep
