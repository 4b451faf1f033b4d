#include "engine/data/feed/loader.hpp"

#include <deque>
#include <future>

#include "kernels/convert/convert.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {
namespace {

// Runs another feed on a thread of its own, a few steps ahead.
class Prefetcher final : public BatchFeed {
 public:
  Prefetcher(std::unique_ptr<BatchFeed> inner, Device& device, Index steps)
      : inner_(std::move(inner)), unrequested_(steps) {
    thread_.submit([&device] { device.attach_thread(); }).get();
    request_more();
  }

  PreparedStep take() override {
    require(!ahead_.empty(), "a loader is asked for no more steps than planned");
    PreparedStep prepared = ahead_.front().get();
    ahead_.pop_front();
    request_more();
    return prepared;
  }

 private:
  void request_more() {
    constexpr std::size_t kStepsAhead = 2;
    for (; ahead_.size() < kStepsAhead && unrequested_ > 0; --unrequested_) {
      ahead_.push_back(thread_.submit([this] { return inner_->take(); }));
    }
  }

  std::unique_ptr<BatchFeed> inner_;
  Index unrequested_;
  std::deque<std::future<PreparedStep>> ahead_;
  WorkerThread thread_;  // last, so that it stops before what it uses is destroyed
};

}  // namespace

Loader::Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan)
    : resources_(resources),
      input_type_(plan.input_type),
      device_could_fill_(source.fills_on_device()),
      source_(&source) {
  for (const auto& decorate : plan.parts.source_decorators)
    source_ = decorators_.emplace_back(decorate(*source_)).get();
  std::unique_ptr<BatchFeed> maker = make_batch_maker(*source_, resources, plan);
  feed_ = plan.parts.scheduler
              ? plan.parts.scheduler(std::move(maker))
              : std::make_unique<Prefetcher>(std::move(maker), resources.device, plan.steps - plan.first_step);
}

StepBatches Loader::next() {
  const Clock::time_point start = Clock::now();
  PreparedStep prepared = feed_->take();
  const Clock::time_point end = Clock::now();
  // The wait is for making the batch and for sending it, in the proportion that the two took.
  ShareWork& work = prepared.batches.work;
  const double copy_share = work.copy_call_ms > 0 ? work.copy_call_ms / (work.fill_ms + work.copy_call_ms) : 0;
  const Clock::time_point filled = end - std::chrono::duration_cast<Clock::duration>((end - start) * copy_share);
  resources_.spans.add_host_span(Activity::input, start, filled);
  resources_.spans.add_host_span(Activity::copy, filled, end);
  work.drawn_on_host = device_could_fill_ && !source_->fills_on_device();

  Stream& compute = resources_.compute;
  resources_.spans.begin(compute, Activity::copy);
  compute.wait(*prepared.copied);
  const bool unfinished = source_->fills_on_device() || source_->host_type(input_type_) != input_type_;
  if (unfinished) resources_.spans.begin(compute, Activity::input);
  for (Batch& batch : prepared.batches.micro_batches) {
    batch.uploaded.used_on(compute);
    if (unfinished) finish_on_device(batch);
  }
  return std::move(prepared.batches);
}

// Makes the values, or rounds those that came in another type.
void Loader::finish_on_device(Batch& batch) const {
  const DataShape shape = source_->shape();
  const PackedIndex& index = batch.layout.host;
  batch.generated = resources_.memory.allocate(BatchValues({}, shape, input_type_, index).bytes, resources_.compute);
  const BatchValues values(batch.generated.bytes(), shape, input_type_, index);
  if (source_->fills_on_device()) {
    source_->fill(batch.layout, values.inputs, values.targets, resources_.compute);
    batch.targets = values.targets;
  } else {
    launch(Convert{.from = batch.inputs, .to = values.inputs}, resources_.compute);
  }
  batch.inputs = values.inputs;
}

}  // namespace lockstep
