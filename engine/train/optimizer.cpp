#include "engine/train/optimizer.hpp"

#include "kernels/optimizer/optimizer.hpp"
#include "kernels/reduce/reduce.hpp"

namespace lockstep {

Optimizer::Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context)
    : options_(options), parameters_(parameters) {
  if (options.clip) squared_norm_ = context.tensor(DType::f32, 1, 1);
  if (options.kind == OptimizerKind::sgd) return;
  for (Tensor* moment : {&mean_, &mean_square_}) {
    *moment = context.tensor(DType::f32, 1, parameters.weights().cols);
    context.stream.zero(moment->view().data, moment->view().bytes());
  }
}

void Optimizer::update(Stream& stream) {
  ++updates_;
  const bool decoupled = options_.kind == OptimizerKind::adamw;
  WeightUpdate update{.weights = parameters_.weights(),
                      .gradients = parameters_.gradients(),
                      .rounded_weights = parameters_.rounded_weights(),
                      .learning_rate = options_.learning_rate_at(updates_),
                      .weight_decay = options_.decay(),
                      .alarm = {first_bad_update_, updates_}};
  if (options_.clip) {
    auto* squared_norm = squared_norm_.view().at<float>();
    launch(SumOfSquares{update.gradients, squared_norm}, stream);
    update.clipping = {squared_norm, *options_.clip};
  }

  if (options_.kind == OptimizerKind::sgd) return launch(SgdStep{update}, stream);
  launch(AdamStep{update, mean_, mean_square_, decoupled, updates_}, stream);
}

}  // namespace lockstep
