#include "engine/data/feed/loader.hpp"

#include <algorithm>
#include <deque>
#include <future>

#include "engine/data/feed/batch_maker.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/gather/gather.hpp"
#include "kernels/runtime/parallel.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {
namespace {

// Makes the batches a few steps ahead: on one thread, or while rows are streamed, a batch on each of several.
class Prefetcher : public Immovable {
 public:
  Prefetcher(std::shared_ptr<BatchMaker> maker, Device& device, const LoaderPlan& plan)
      : maker_(std::move(maker)),
        next_step_(plan.first_step),
        end_(plan.steps),
        threads_(maker_->streams() ? std::min(parallel_threads(), kMostThreads) : 1) {
    for (WorkerThread& thread : threads_) thread.submit([&device] { device.attach_thread(); }).get();
    request_up_to(kStepsAhead);
  }

  ~Prefetcher() override { maker_->abandon(); }

  PreparedStep take() {
    require(!ahead_.empty(), "a loader is asked for no more steps than planned");
    PreparedStep prepared = ahead_.front().get();
    ahead_.pop_front();
    // Waking a thread costs a small step a tenth of its time, so a batch that is only an index is made in bursts.
    if (prepared.copied || prepared.batches.work.copied_bytes > kLargestIndex) {
      request_up_to(kStepsAhead + threads_in_use() - 1);
    } else if (ahead_.size() <= kBurst) {
      request_up_to(2 * kBurst);
    }
    return prepared;
  }

 private:
  static constexpr int kMostThreads = 4;
  static constexpr std::size_t kStepsAhead = 2;
  static constexpr std::size_t kBurst = 8;
  static constexpr std::size_t kLargestIndex = 64 << 10;

  std::size_t threads_in_use() const { return maker_->streams() ? threads_.size() : 1; }

  void request_up_to(std::size_t steps) {
    for (; ahead_.size() < steps && next_step_ < end_; ++next_step_) {
      WorkerThread& thread = threads_[next_step_ % threads_in_use()];
      ahead_.push_back(thread.submit([this, step = next_step_] { return maker_->make(step); }));
    }
  }

  std::shared_ptr<BatchMaker> maker_;
  Index next_step_;
  Index end_;
  std::deque<std::future<PreparedStep>> ahead_;
  std::vector<WorkerThread> threads_;  // last, so that they stop before what they use is destroyed
};

}  // namespace

Loader::Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan)
    : resources_(resources),
      input_type_(plan.input_type),
      steps_(plan.steps - plan.first_step),
      device_could_fill_(source.fills_on_device()),
      source_(&source) {
  for (const auto& decorate : plan.parts.source_decorators)
    source_ = decorators_.emplace_back(decorate(*source_)).get();
  table_ = resources.tables.gathers() && !plan.parts.staging ? source_->table() : nullptr;
  maker_ = std::make_shared<BatchMaker>(*source_, table_, resources, plan);
  try_to_keep_table(StepMemory::unknown);
  const BatchFeed make = [maker = maker_, step = std::make_shared<Index>(plan.first_step)] {
    return maker->make((*step)++);
  };
  feed_ = plan.parts.scheduler
              ? plan.parts.scheduler(make)
              : std::bind_front(&Prefetcher::take, std::make_shared<Prefetcher>(maker_, resources.device, plan));
}

void Loader::try_to_keep_table(StepMemory known) {
  if (table_ == nullptr || resident_) return;
  resident_ = resources_.tables.find_or_upload(*source_, input_type_, steps_, known);
  if (resident_) maker_->stop_streaming();
}

StepBatches Loader::next() {
  const Clock::time_point start = Clock::now();
  if (steps_taken_++ == 1) try_to_keep_table(StepMemory::reserved);
  PreparedStep prepared = feed_();
  const Clock::time_point end = Clock::now();
  // The wait is for making the batch and for sending it, in the proportion that the two took.
  ShareWork& work = prepared.batches.work;
  const double copy_share = work.copy_call_ms > 0 ? work.copy_call_ms / (work.fill_ms + work.copy_call_ms) : 0;
  const Clock::time_point filled = end - std::chrono::duration_cast<Clock::duration>((end - start) * copy_share);
  resources_.spans.add_host_span(Activity::input, start, filled);
  work.drawn_on_host = device_could_fill_ && !source_->fills_on_device();

  Stream& compute = resources_.compute;
  if (prepared.copied) {
    resources_.spans.add_host_span(Activity::copy, filled, end);
    resources_.spans.begin(compute, Activity::copy);
    compute.wait(*prepared.copied);
  }
  resources_.spans.begin(compute, Activity::input);
  for (std::size_t i = 0; i < prepared.deliveries.size(); ++i)
    finish_on_device(prepared.batches.micro_batches[i], prepared.deliveries[i]);
  return std::move(prepared.batches);
}

// Fetches the index. Then it makes the values, gathers them, or rounds those that came in another type. All of that
// lands in the compute stream's memory, so steps of one shape have it at the same addresses and can replay a graph.
void Loader::finish_on_device(Batch& batch, Delivery& delivery) const {
  Stream& compute = resources_.compute;
  const DataShape shape = source_->shape();
  const PackedIndex slots = batch.packing.index();
  const bool has_inputs = batch.inputs.present() && batch.inputs.dtype == input_type_;
  const Index input_rows = has_inputs ? 0 : slots.tokens;
  const Index target_rows = batch.targets.present() ? 0 : target_rows_of(shape, slots);
  const std::size_t index_bytes = delivery.index.bytes().size();
  batch.uploaded.used_on(compute);
  delivery.index.used_on(compute);
  batch.generated = resources_.memory.allocate(
      index_bytes + carved_bytes<BatchValues>(shape, input_type_, input_rows, target_rows), compute);
  Carver memory(batch.generated.bytes());
  const BatchIndex index(memory, batch.packing, table_ != nullptr);
  const BatchValues values(memory, shape, input_type_, input_rows, target_rows);
  launch(FetchBytes{delivery.index.data(), batch.generated.data(), index_bytes}, compute);
  batch.layout = batch.packing.layout(index.packed);
  batch.step = index.step;
  if (shape.has_missing_targets) batch.known_targets = index.step + 1;
  if (has_inputs) return;

  if (table_ != nullptr) {
    const DeviceTable rows = delivery.rows ? *delivery.rows : resident_.value_or(DeviceTable());
    launch(GatherSequences{batch.layout,
                           {rows.inputs, index.first_inputs, true, values.inputs},
                           {rows.targets, index.first_targets, table_->targets_by_step,
                            table_->targets ? values.targets : Matrix()}},
           compute);
  } else if (source_->fills_on_device()) {
    source_->fill(batch.layout, values.inputs, values.targets, compute);
  } else {
    launch(Convert{.from = batch.inputs, .to = values.inputs}, compute);
  }
  batch.inputs = values.inputs;
  if (target_rows > 0) batch.targets = values.targets;
}

}  // namespace lockstep
