#include "engine/train/session.hpp"

namespace lockstep {

Session::Session(Platform& platform, Model& model, SampleSource& source, const TrainerOptions& options)
    : Session(platform, model,
              {&source, platform.transport(), platform.loader_plan(LoaderPlan::kEndless, 1), options}) {}

Session::Session(Platform& platform, Model& model, const StepperPlan& plan)
    : Stepper(platform, model, plan), loader_(platform.loader(*plan.source, plan.loading)) {
  optimizer().record_spans_in(platform.spans());
  has_background_ = model.network().replayable() && !model.network().layers_after_room().empty();
  if (StepGraph::serves(platform, model, plan, buckets().size()))
    graph_.emplace(platform, model.parameters().count(), plan.options.graphs, has_background_);
  background_.takes_gradients = plan.transport == nullptr;
}

void Session::allow_late_updates() {
  if (has_background_) optimizer().update_late(model_.network().layers_after_room(), background_);
}

QueuedSteps Session::step() {
  StepBatches batches = loader_.next();
  unsubmitted_ = model_.parameters().layer_count();
  has_gradients_.assign(unsubmitted_, false);

  const auto passes_alone = [&](const Context& context) { queue_passes(batches, context, /*exchanges=*/false); };
  const bool is_small = graph_ && graph_->is_small(batches);
  if (is_small || batches.micro_batches.empty()) background_.finish();
  const bool as_graph = graph_ && graph_->queue(batches, passes_alone);
  Context context = platform_.context();
  if (has_background_ && !is_small) context.background = &background_;
  // Gradients that were held back are whole only at the end of backward.
  const bool submits_at_end =
      as_graph || (context.background != nullptr && background_.takes_gradients && !batches.micro_batches.empty());
  if (!as_graph) queue_passes(batches, context, /*exchanges=*/!submits_at_end);
  if (submits_at_end) {
    exchange_->sum_loss(loss_, compute_);
    submit_all_gradients();
  }
  require(unsubmitted_ == 0, "backward goes through every layer that has parameters");
  exchange_->update(optimizer(), compute_);
  if (is_small) background_.finish();  // or the next step would do it, and count it as input
  return {{batches.tokens}, std::move(batches.work), as_graph};
}

void Session::queue_passes(const StepBatches& batches, Context context, bool exchanges) {
  context.training = true;
  context.step = batches.step;
  compute_.zero(loss(), sizeof(float));
  if (batches.micro_batches.empty()) contribute_nothing();
  for (const Batch& batch : batches.micro_batches) {
    context.device_step = batch.step;
    LayerPass pass = forward_with_loss(batch, batches.targets, context);
    // Micro-batches add up in the gradient buffer, and only the last one's backward starts the exchange.
    if (exchanges && &batch == &batches.micro_batches.back()) {
      exchange_->sum_loss(loss_, compute_);
      context.on_gradients = [this](int layer) { submit_gradients(layer); };
    }
    model_.network().backward(pass, pass.dy, /*wants_dx=*/false, context);
    context.accumulate = true;
  }
}

// The exchange gets the layers last first, even if a layer ran those inside it in another order.
void Session::submit_gradients(int layer) {
  require(!has_gradients_.at(layer), "backward goes through each layer once");
  has_gradients_[layer] = true;
  while (unsubmitted_ > 0 && has_gradients_[unsubmitted_ - 1]) {
    exchange_->submit(model_.parameters().layer_range(--unsubmitted_), compute_);
  }
}

// A rank without samples still takes part in every sum, or the others would wait for ever.
void Session::contribute_nothing() {
  exchange_->sum_loss(loss_, compute_);
  const Matrix gradients = model_.parameters().gradients();
  platform_.spans().begin(compute_, Activity::backward);
  compute_.zero(gradients.data, gradients.bytes());
  submit_all_gradients();
}

void Session::submit_all_gradients() {
  exchange_->submit({0, model_.parameters().gradients().cols}, compute_);
  unsubmitted_ = 0;
}

float Session::last_loss() const { return download<float>(loss_, compute_).front(); }

QueuedSteps Session::queue(Matrix losses) {
  QueuedSteps queued = step();
  launch(Convert{.from = loss_, .to = losses}, compute_);  // a kernel, as a copy would stall the stream for longer
  return queued;
}

}  // namespace lockstep
