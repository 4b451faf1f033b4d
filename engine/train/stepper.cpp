#include "engine/train/stepper.hpp"

namespace lockstep {

std::vector<ParameterRange> buckets_for(const ParameterStore& parameters, const TrainerOptions& options) {
  return plan_buckets(parameters.layers_in_backward_order(), options.bucket_mib, options.gradient_type);
}

Stepper::Stepper(Platform& platform, Model& model, const StepperPlan& plan)
    : platform_(platform),
      model_(model),
      compute_(platform.compute()),
      loss_(platform.context().tensor(DType::f32, 1, 1)),
      buckets_(buckets_for(model.parameters(), plan.options)),
      optimizer_(plan.options.optimizer, model.parameters(), platform.context()) {
  const auto allocate = [this](DType dtype, Index rows, Index cols) {
    return exchange_memory_.emplace_back(platform_.context().tensor(dtype, rows, cols)).view();
  };
  exchange_ =
      plan.options.make_exchange({plan.transport, model.parameters().gradients(), buckets_, plan.options.gradient_type,
                                  platform.device(), platform.exchange(), platform.spans(), allocate});
  require(exchange_ != nullptr, "an exchange's factory returns an exchange");
}

LayerPass Stepper::forward_with_loss(const Batch& batch, Index global_targets, const Context& context) const {
  LayerPass pass = model_.forward(batch, context);
  pass.dy = model_.loss().apply(pass.y, batch.targets, global_targets, loss(), batch.inputs.dtype, context);
  return pass;
}

}  // namespace lockstep
