#include "engine/train/optimizer.hpp"

#include "kernels/convert/convert.hpp"
#include "kernels/reduce/reduce.hpp"

namespace lockstep {

Optimizer::Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context)
    : options_(options), parameters_(parameters) {
  if (options.clip) squared_norm_ = context.tensor(DType::f32, 1, 1);
  const Index size = parameters.weights().cols;
  if (options.rule) clipped_ = context.tensor(DType::f32, 1, size);
  require(options.state_rows() <= std::ssize(state_), "an optimizer has at most two rows of state");
  for (int row = 0; row < options.state_rows(); ++row) {
    const Matrix values = state_.at(row) = context.tensor(DType::f32, 1, size);
    context.stream.zero(values.data, values.bytes());
  }
}

void Optimizer::update(Stream& stream) {
  if (spans_ != nullptr) spans_->begin(stream, Activity::optimizer);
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

  if (options_.rule) return apply_rule(update, stream);
  if (options_.kind == OptimizerKind::sgd) return launch(SgdStep{update}, stream);
  launch(AdamStep{update, mean(), mean_square(), decoupled, updates_}, stream);
}

// The built-in kernels clip, watch for bad gradients and round the weights as they go. For a rule these are extra
// passes.
void Optimizer::apply_rule(const WeightUpdate& update, Stream& stream) const {
  const Matrix clipped = clipped_;
  stream.zero(clipped.data, clipped.bytes());
  // A step from zero at a rate of -1 ends at the clipped gradient.
  launch(SgdStep{{.weights = clipped,
                  .gradients = update.gradients,
                  .clipping = update.clipping,
                  .learning_rate = -1,
                  .alarm = update.alarm}},
         stream);
  options_.rule->update(
      {update.weights, clipped, {mean(), mean_square()}, update.learning_rate, update.weight_decay, updates_}, stream);
  if (update.rounded_weights.present()) launch(Convert{.from = update.weights, .to = update.rounded_weights}, stream);
}

}  // namespace lockstep
