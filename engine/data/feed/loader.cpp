#include "engine/data/feed/loader.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "comm/world/host.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {
namespace {

// A batch's inputs and targets, laid out in one block of memory.
struct BatchValues {
  BatchValues(Carver& memory, const DataShape& shape, DType input_type, const PackedIndex& index)
      : inputs(memory.matrix(input_type, index.tokens, shape.inputs)),
        targets(memory.matrix(shape.target_type(), shape.target_per_step ? index.tokens : index.sequences,
                              shape.target_cols())) {}

  Matrix inputs;
  Matrix targets;
};

// Makes one rank's batches. It draws the global batch, takes this rank's share, packs that into pinned memory, and
// queues the copy on the copy stream.
class BatchMaker {
 public:
  BatchMaker(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan)
      : source_(source), resources_(resources), plan_(plan), step_(plan.first_step) {}

  PreparedStep take() {
    require(step_ < plan_.steps, "a loader is asked for no more steps than planned");
    const Clock::time_point start = Clock::now();
    const double cpu_ms_at_start = thread_cpu_ms();
    PreparedStep prepared{.batches = {.step = step_++}, .copied = resources_.device.make_event(EventUse::ordering)};
    StepBatches& batches = prepared.batches;
    const std::vector<Sample> share = share_of(source_.draw(batches.step), batches);
    for (const std::vector<Sample>& part : split_by_work(share, plan_.micro_batches)) {
      if (!part.empty()) batches.micro_batches.push_back(upload(part, batches.work));
    }
    resources_.copy.record(*prepared.copied);
    batches.work.prefetched = std::this_thread::get_id() != training_thread_;
    batches.work.fill_cpu_ms = thread_cpu_ms() - cpu_ms_at_start;
    batches.work.fill_ms = ms_between(start, Clock::now()) - batches.work.copy_call_ms;
    return prepared;
  }

 private:
  // It also fills in the step's counts.
  std::vector<Sample> share_of(const std::vector<Sample>& samples, StepBatches& batches) const {
    const std::vector<std::vector<Sample>> shares = plan_.parts.split(samples, plan_.ranks);
    const auto largest = std::ranges::max_element(shares, {}, tokens_in);
    const std::vector<Sample>& own = plan_.plays_busiest ? *largest : shares[plan_.rank];
    batches.sequences = std::ssize(samples);
    batches.tokens = tokens_in(samples);
    ShareWork& work = batches.work;
    work = {.samples = std::ssize(own), .tokens = tokens_in(own)};
    if (plan_.ranks > 1) {
      const Index fair = tokens_in(std::ranges::max(split_by_work(samples, plan_.ranks), {}, tokens_in));
      work.excess_tokens = tokens_in(*largest) - fair;
    }
    for (const Sample& sample : own) work.longest = std::max(work.longest, sample.length);
    for (const std::vector<Sample>& share : shares) {
      // A rehearsal's sums add nothing, so its loss is the mean over the played share.
      if (!plan_.plays_busiest || &share == &own) {
        batches.targets += source_.shape().target_per_step ? tokens_in(share) : std::ssize(share);
      }
      if (!plan_.plays_busiest && &share != &own) continue;
      for (const Sample& sample : share) work.ids.push_back(sample.id);
    }
    return own;
  }

  // The values, if the host makes them, and the index travel as one block.
  Batch upload(std::span<const Sample> samples, ShareWork& work) {
    Batch batch{.packing = Packing(samples)};
    const PackedIndex index = batch.packing.index();
    const DataShape shape = source_.shape();
    const DType type = source_.host_type(plan_.input_type);
    const bool on_host = !source_.fills_on_device();
    const std::size_t index_at = on_host ? carved_bytes<BatchValues>(shape, type, index) : 0;
    const std::size_t needed = index_at + batch.packing.bytes();
    Buffer staged = plan_.parts.staging ? plan_.parts.staging(needed, index, on_host ? shape.inputs * size_of(type) : 0)
                                        : resources_.pinned_memory.allocate_for_host(needed);
    const std::size_t bytes = staged.bytes().size();
    batch.uploaded = resources_.memory.allocate(bytes, resources_.copy);
    batch.packing.write(staged.data() + index_at);
    batch.layout = batch.packing.layout(batch.uploaded.data() + index_at);
    if (on_host) {
      const auto values = carve<BatchValues>(staged.bytes(), shape, type, index);
      source_.fill({index, index}, values.inputs, values.targets, *host_stream_);
      const auto on_device = carve<BatchValues>(batch.uploaded.bytes(), shape, type, index);
      batch.inputs = on_device.inputs;
      batch.targets = on_device.targets;
    }
    const Clock::time_point start = Clock::now();
    resources_.copy.copy(batch.uploaded.data(), staged.data(), bytes);
    work.copy_call_ms += ms_between(start, Clock::now());
    work.copied_bytes += bytes;
    work.padding_bytes += bytes - needed;
    staged.used_on(resources_.copy);
    return batch;
  }

  SampleSource& source_;
  LoaderResources resources_;
  LoaderPlan plan_;
  Index step_;
  std::thread::id training_thread_ = std::this_thread::get_id();
  std::unique_ptr<Device> host_ = open_cpu_device(1);
  std::unique_ptr<Stream> host_stream_ = host_->make_stream(StreamRole::compute);
};

// Runs another feed on a thread of its own, a few steps ahead.
class Prefetcher {
 public:
  Prefetcher(BatchFeed inner, Device& device, Index steps) : inner_(std::move(inner)), unrequested_(steps) {
    thread_.submit([&device] { device.attach_thread(); }).get();
    request_more();
  }

  PreparedStep take() {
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
      ahead_.push_back(thread_.submit([this] { return inner_(); }));
    }
  }

  BatchFeed inner_;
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
  const BatchFeed make = std::bind_front(&BatchMaker::take, std::make_shared<BatchMaker>(*source_, resources, plan));
  const Index steps = plan.steps - plan.first_step;
  feed_ = plan.parts.scheduler
              ? plan.parts.scheduler(make)
              : std::bind_front(&Prefetcher::take, std::make_shared<Prefetcher>(make, resources.device, steps));
}

StepBatches Loader::next() {
  const Clock::time_point start = Clock::now();
  PreparedStep prepared = feed_();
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
  batch.generated =
      resources_.memory.allocate(carved_bytes<BatchValues>(shape, input_type_, index), resources_.compute);
  const auto values = carve<BatchValues>(batch.generated.bytes(), shape, input_type_, index);
  if (source_->fills_on_device()) {
    source_->fill(batch.layout, values.inputs, values.targets, resources_.compute);
    batch.targets = values.targets;
  } else {
    launch(Convert{.from = batch.inputs, .to = values.inputs}, resources_.compute);
  }
  batch.inputs = values.inputs;
}

}  // namespace lockstep
