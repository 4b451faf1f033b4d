#include "engine/train/trainer.hpp"

#include "engine/layers/loss.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/delay/delay.hpp"

namespace lockstep {

Trainer::Trainer(Platform& platform, Model& model, const StepperPlan& plan)
    : platform_(platform),
      model_(model),
      mistakes_(plan.options.mistakes),
      compute_(platform.compute()),
      loss_(platform.context().tensor(DType::f32, 1, 1)),
      wire_(plan.transport != nullptr && plan.options.gradient_type == DType::bf16
                ? platform.context().tensor(DType::bf16, 1, model.parameters().gradients().cols)
                : Tensor()),
      reducer_({plan.transport, model.parameters().gradients(), wire_, buckets_for(model.parameters(), plan.options),
                !mistakes_.no_overlap},
               platform.device(), platform.exchange(), platform.spans()),
      optimizer_(plan.options.optimizer, model.parameters(), platform.context()),
      loader_(platform.loader(*plan.source, plan.loading)) {}

QueuedSteps Trainer::queue(Matrix losses) {
  StepBatches batches = loader_.next();
  step(batches, losses);
  return {{batches.tokens}, std::move(batches.work)};
}

void Trainer::step(const StepBatches& batches, Matrix loss) {
  compute_.zero(loss_.view().data, sizeof(float));
  if (mistakes_.delay_ms > 0) {
    platform_.spans().begin(compute_, Activity::forward);
    launch(Delay{mistakes_.delay_ms}, compute_);
  }
  if (batches.micro_batches.empty()) contribute_nothing();
  for (std::size_t i = 0; i < batches.micro_batches.size(); ++i) forward_and_backward(batches, i);
  reducer_.join(compute_);

  if (!mistakes_.forward_only) {
    platform_.spans().begin(compute_, Activity::optimizer);
    optimizer_.update(compute_);
  }
  launch(Convert{.from = loss_, .to = loss}, compute_);  // a kernel, as a copy would stall the stream for longer
}

// Micro-batches add up in the gradient buffer, and only the last one's backward starts the exchange.
void Trainer::forward_and_backward(const StepBatches& batches, std::size_t micro_batch) {
  const Batch& batch = batches.micro_batches[micro_batch];
  const bool last = micro_batch + 1 == batches.micro_batches.size();
  Context context = platform_.context();
  context.training = true;
  context.step = batches.step;
  context.accumulate = micro_batch > 0;

  const std::unique_ptr<ForwardPass> pass = model_.forward(batch, context);
  const Tensor d_outputs = apply_loss(pass->outputs, batch.targets, batches.targets, loss_.view().at<float>(),
                                      operand_type(platform_.precision()), context);
  pass->outputs = {};
  if (last) reducer_.sum_early(loss_, compute_);
  if (mistakes_.forward_only) return;
  model_.backward(batch, *pass, d_outputs, context, [&](ParameterRange ready) {
    if (last) reducer_.mark_ready(ready, compute_);
  });
}

// A rank without samples still takes part in every allreduce, or the others would wait for ever.
void Trainer::contribute_nothing() {
  reducer_.sum_early(loss_, compute_);
  if (mistakes_.forward_only) return;
  const Matrix gradients = model_.parameters().gradients();
  platform_.spans().begin(compute_, Activity::backward);
  compute_.zero(gradients.data, gradients.bytes());
  reducer_.mark_ready({0, gradients.cols}, compute_);
}

}  // namespace lockstep
