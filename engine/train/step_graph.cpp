#include "engine/train/step_graph.hpp"

#include <algorithm>

namespace lockstep {

bool StepGraph::serves(const Platform& platform, const Model& model, const StepperPlan& plan, std::size_t buckets) {
  const auto uses = [&](LstmVariant variant) {
    return std::ranges::any_of(model.lstm_kernels(),
                               [&](const LstmKernelInUse& kernel) { return kernel.choice.variant == variant; });
  };
  // cuDNN copies the lengths from the host's memory as it runs.
  if (!model.network().replayable() || !model.loss().replayable() || uses(LstmVariant::cudnn)) return false;
  if (plan.options.graphs != GraphUse::automatic) return plan.options.graphs == GraphUse::always;
  // The stepwise kernel is there to show what launches cost. A second bucket would travel during backward, which a
  // graph does not interrupt.
  return platform.device().info().kind == DeviceKind::cuda && !uses(LstmVariant::stepwise) &&
         (plan.transport == nullptr || buckets == 1);
}

StepGraph::StepGraph(Platform& platform, Index parameters, GraphUse use, bool has_background)
    : platform_(platform),
      parameters_(parameters),
      use_(use),
      has_background_(has_background),
      flushes_(platform.memory().statistics().flushes),
      no_spans_(platform.device(), platform.compute()),
      plain_(make_graph(platform.compute())),
      timed_(make_graph(platform.compute())) {}

bool StepGraph::queue(const StepBatches& batches, const Passes& passes) {
  constexpr Index kStepsBetweenTimings = 64;
  constexpr Index kFirstWarmStep = 8;
  // The libraries set themselves up in the first step, and it shows whether memory is short.
  const Index step = steps_++;
  if (step == 0 || batches.micro_batches.empty() || !is_small(batches)) return false;
  const CachingAllocator::FlushGuard guard(platform_.memory());
  // Once memory has run short, only a step that can wait for the device can make room.
  if (platform_.memory().statistics().flushes != flushes_) return false;
  try {
    if (platform_.spans().recording() && (!pattern_ || step % kStepsBetweenTimings == kFirstWarmStep)) {
      queue_timed(passes);
    } else {
      queue_plain(key_of(batches), passes);
    }
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

// Beyond the first limit, an H100 takes longer over the arithmetic and the update than a host takes over the launches.
// A graph still closes the gaps between kernels, which is worth less than background work, and little beyond the
// second.
bool StepGraph::is_small(const StepBatches& batches) const {
  const double most_products = has_background_ ? 2e10 : 5e10;  // of a weight and a token
  constexpr Index kUpdateInTokens = 512;
  const auto tokens = static_cast<double>(batches.work.tokens + kUpdateInTokens);
  return use_ == GraphUse::always || static_cast<double>(parameters_) * tokens <= most_products;
}

StepGraph::Key StepGraph::key_of(const StepBatches& batches) const {
  const bool counted_on_device = batches.micro_batches.front().known_targets != nullptr;
  Key key{.targets = counted_on_device ? 0 : batches.targets,
          .taken = platform_.memory().taken_blocks(platform_.compute())};
  for (const Batch& batch : batches.micro_batches) {
    const PackedIndex& index = batch.layout.host;
    key.offsets.insert(key.offsets.end(), index.offsets, index.offsets + index.steps + 1);
    key.addresses.insert(key.addresses.end(),
                         {batch.inputs.data, batch.targets.data, batch.layout.device.ids, batch.step});
  }
  return key;
}

void StepGraph::queue_timed(const Passes& passes) {
  SpanRecorder& spans = platform_.spans();
  spans.end(platform_.compute());
  timed_->record([&](Stream&) { pattern_ = spans.measure([&] { passes(platform_.context()); }); });
  timed_->replay();
}

void StepGraph::queue_plain(Key key, const Passes& passes) {
  const Clock::time_point start = Clock::now();
  if (recorded_ != key) {
    platform_.spans().end(platform_.compute());  // a device that waits for the recording is waiting for a launch
    recorded_.reset();
    plain_->record(
        [&](Stream& stream) { passes({.stream = stream, .memory = platform_.memory(), .spans = no_spans_}); });
    recorded_ = std::move(key);
  }
  platform_.spans().begin_like(pattern_, start);
  plain_->replay();
}

}  // namespace lockstep
