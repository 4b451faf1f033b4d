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
      background_(platform.device(), compute_) {
  // The exchange may fill the memory on its own stream, so the memory's last user must be done with it.
  const auto allocate = [this](DType dtype, Index rows, Index cols) {
    compute_.synchronize();
    return exchange_memory_.emplace_back(platform_.context().tensor(dtype, rows, cols)).view();
  };
  ParameterStore& parameters = model.parameters();
  const int ranks = platform.rehearsal() ? platform.rehearsal()->ranks : platform.world().size();
  exchange_ = plan.options.make_exchange({.transport = plan.transport,
                                          .gradients = parameters.gradients(),
                                          .buckets = buckets_,
                                          .gradient_type = plan.options.gradient_type,
                                          .device = platform.device(),
                                          .stream = platform.exchange(),
                                          .spans = platform.spans(),
                                          .allocate = allocate,
                                          .rank = plan.transport != nullptr ? platform.world().rank() : 0,
                                          .ranks = plan.transport != nullptr ? ranks : 1,
                                          .weights = parameters.weights(),
                                          .rounded_weights = parameters.rounded_weights(),
                                          .parameters = parameters.named(),
                                          .options = plan.options.exchange});
  require(exchange_ != nullptr, "an exchange's factory returns an exchange");
  description_ = exchange_->describe();
  if (description_.bucket_bytes.empty()) {
    for (const ParameterRange& bucket : buckets_)
      description_.bucket_bytes.push_back(static_cast<double>(bucket.size() * size_of(plan.options.gradient_type)));
  }
  OptimizerOptions optimizer = plan.options.optimizer;
  if (parameters.precision() == Precision::fp16 && !optimizer.loss_scale)
    optimizer.loss_scale = first_loss_scale(*plan.source);
  optimizer_ = std::make_unique<Optimizer>(optimizer, parameters, platform.context(), description_.shards);
  if (const LossScaler* scaler = optimizer_->scaler()) {
    if (description_.reads_gradients) {
      exchange_ = make_unscaling_exchange(std::move(exchange_), *scaler, parameters.gradients(), platform.context());
    } else {
      optimizer_->expect_scaled_gradients();
    }
  }
  if (!description_.shards.empty()) exchange_->connect(*optimizer_);
  parameters.set_sharded(!description_.shards.empty());
}

Stepper::~Stepper() { model_.parameters().set_sharded(false); }

void Stepper::gather_weights() {
  background_.finish();
  exchange_->gather_weights(compute_);
}

LayerPass Stepper::forward_with_loss(const Batch& batch, Index global_targets, const Context& context) const {
  LayerPass pass = model_.forward(batch, context);
  const LossScaler* scaler = optimizer_->scaler();
  const DType operand = batch.inputs.dtype;
  pass.dy =
      model_.loss().apply(pass.y, batch, global_targets, loss(), scaler != nullptr ? DType::f32 : operand, context);
  if (scaler != nullptr) pass.dy = scaler->scaled(pass.dy, operand, context);
  return pass;
}

}  // namespace lockstep
