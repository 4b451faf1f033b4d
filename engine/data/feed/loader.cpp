#include "engine/data/feed/loader.hpp"

#include <algorithm>

#include "comm/world/host.hpp"
#include "engine/data/feed/sharding.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/delay/delay.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {
namespace {

struct Values {
  Matrix inputs;
  Matrix targets;

  Values(Carver& memory, const DataShape& shape, DType input_type, const PackedIndex& index)
      : inputs(memory.matrix(input_type, index.tokens, shape.inputs)) {
    const Index rows = shape.target_per_step ? index.tokens : index.sequences;
    targets = shape.task == Task::classify ? memory.matrix(DType::i32, rows, 1)
                                           : memory.matrix(DType::f32, rows, shape.outputs);
  }
};

Values carve_values(std::span<std::byte> memory, const DataShape& shape, DType input_type, const PackedIndex& index) {
  Carver carver(memory);
  return {carver, shape, input_type, index};
}

// As a loop does that draws a whole padded tensor.
void draw_padding(std::span<std::byte> padding) {
  const RandomKey key(0, RandomUse::data);
  auto* values = reinterpret_cast<float*>(padding.data());
  for (std::uint32_t i = 0; i < padding.size() / sizeof(float); ++i) values[i] = key.symmetric(i);
}

}  // namespace

Loader::Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan)
    : source_(source),
      resources_(resources),
      plan_(plan),
      host_(open_cpu_device(1)),
      host_stream_(host_->make_stream(StreamRole::compute)),
      fills_on_host_(!source.fills_on_device() || plan.mistakes.host_data),
      travel_type_(source.fills_on_device() ? DType::f32 : plan.input_type),
      requested_(plan.first_step) {
  thread_.submit([this] { resources_.device.attach_thread(); }).get();
  prefetch();
}

StepBatches Loader::next() {
  const Clock::time_point start = Clock::now();
  Prepared prepared = take();
  const Clock::time_point end = Clock::now();
  // The wait is for making the batch and for sending it, in the proportion that the two took.
  const ShareWork& work = prepared.batches.work;
  const double copy_share = work.copy_call_ms > 0 ? work.copy_call_ms / (work.fill_ms + work.copy_call_ms) : 0;
  const Clock::time_point filled = end - std::chrono::duration_cast<Clock::duration>((end - start) * copy_share);
  resources_.spans.add_host_span(Activity::input, start, filled);
  resources_.spans.add_host_span(Activity::copy, filled, end);

  Stream& compute = resources_.compute;
  resources_.spans.begin(compute, Activity::copy);
  compute.wait(*prepared.copied);
  const bool unfinished = !fills_on_host_ || travel_type_ != plan_.input_type;
  if (unfinished) resources_.spans.begin(compute, Activity::input);
  for (Batch& batch : prepared.batches.micro_batches) {
    batch.uploaded.used_on(compute);
    if (unfinished) finish_on_device(batch);
  }
  return std::move(prepared.batches);
}

void Loader::prefetch() {
  if (plan_.mistakes.no_prefetch) return;
  for (; ahead_.size() < kStepsAhead && requested_ < plan_.steps; ++requested_) {
    ahead_.push_back(thread_.submit([this, step = requested_] { return prepare(step); }));
  }
}

Loader::Prepared Loader::take() {
  require(!ahead_.empty() || requested_ < plan_.steps, "a loader is asked for no more steps than planned");
  if (ahead_.empty()) {
    resources_.compute.synchronize();  // or the host, being steps ahead of a GPU, would prefetch after all
    Prepared prepared = prepare(requested_++);
    prepared.batches.work.prefetched = false;
    return prepared;
  }
  Prepared prepared = ahead_.front().get();
  ahead_.pop_front();
  prefetch();
  return prepared;
}

Loader::Prepared Loader::prepare(Index step) {
  const Clock::time_point start = Clock::now();
  const double cpu_ms_at_start = thread_cpu_ms();
  if (plan_.mistakes.delay_ms > 0) launch(Delay{plan_.mistakes.delay_ms}, *host_stream_);
  Prepared prepared{.batches = {.step = step}, .copied = resources_.device.make_event(EventUse::ordering)};
  StepBatches& batches = prepared.batches;
  const std::vector<Sample> share = share_of(source_.draw(step), batches);
  for (const std::vector<Sample>& part : split_by_work(share, plan_.micro_batches)) {
    if (!part.empty()) batches.micro_batches.push_back(upload(part, batches.work));
  }
  resources_.copy.record(*prepared.copied);
  batches.work.fill_cpu_ms = thread_cpu_ms() - cpu_ms_at_start;
  batches.work.fill_ms = ms_between(start, Clock::now()) - batches.work.copy_call_ms;
  return prepared;
}

// Also fills in the step's counts.
std::vector<Sample> Loader::share_of(const std::vector<Sample>& samples, StepBatches& batches) const {
  const std::vector<std::vector<Sample>> shares = plan_.mistakes.no_shard     ? std::vector(plan_.ranks, samples)
                                                  : plan_.mistakes.unbalanced ? split_by_count(samples, plan_.ranks)
                                                                              : split_by_work(samples, plan_.ranks);
  const std::vector<Sample>& own =
      plan_.plays_busiest ? *std::ranges::max_element(shares, {}, tokens_in) : shares[plan_.rank];
  const auto targets_in = [&](const std::vector<Sample>& some) {
    return source_.shape().target_per_step ? tokens_in(some) : std::ssize(some);
  };
  batches.sequences = std::ssize(samples);
  batches.tokens = tokens_in(samples);
  ShareWork& work = batches.work;
  work = {.samples = std::ssize(own),
          .tokens = tokens_in(own),
          .drawn_on_host = fills_on_host_ && source_.fills_on_device()};
  if (plan_.mistakes.no_shard || plan_.mistakes.unbalanced) {
    const auto most_tokens = [](const auto& split) { return tokens_in(std::ranges::max(split, {}, tokens_in)); };
    work.excess_tokens = most_tokens(shares) - most_tokens(split_by_work(samples, plan_.ranks));
  }
  for (const Sample& sample : own) work.longest = std::max(work.longest, sample.length);
  for (const std::vector<Sample>& share : shares) {
    // A rehearsal's sums add nothing, so its loss is the mean over the played share.
    if (!plan_.plays_busiest || &share == &own) batches.targets += targets_in(share);
    if (!plan_.plays_busiest && &share != &own) continue;
    for (const Sample& sample : share) work.ids.push_back(sample.id);
  }
  return own;
}

// The values, if the host has them, and the index travel as one block.
Batch Loader::upload(std::span<const Sample> samples, ShareWork& work) {
  Batch batch{.packing = Packing(samples)};
  const PackedIndex index = batch.packing.index();
  const DataShape shape = source_.shape();
  const std::size_t value_bytes = fills_on_host_ ? carved_bytes<Values>(shape, travel_type_, index) : 0;
  const Index padding_rows = std::max<Index>(Index{plan_.mistakes.pad_to} * index.sequences - index.tokens, 0);
  const std::size_t padding_bytes =
      fills_on_host_ ? round_up(padding_rows * shape.inputs * size_of(travel_type_), 256) : 0;
  const std::size_t index_at = value_bytes + padding_bytes;
  const std::size_t bytes = index_at + batch.packing.bytes();

  // A copy from pageable memory returns only once the driver has staged it, so that buffer can be used again at once.
  if (plan_.mistakes.pageable) pageable_.resize(bytes);
  Buffer pinned = resources_.pinned_memory.allocate_for_host(plan_.mistakes.pageable ? 0 : bytes);
  const std::span<std::byte> staged = plan_.mistakes.pageable ? pageable_ : pinned.bytes();
  batch.uploaded = resources_.memory.allocate(bytes, resources_.copy);
  batch.packing.write(staged.data() + index_at);
  batch.layout = batch.packing.layout(batch.uploaded.data() + index_at);
  if (fills_on_host_) {
    const Values on_host = carve_values(staged, shape, travel_type_, index);
    source_.fill({index, index}, on_host.inputs, on_host.targets, *host_stream_);
    if (source_.fills_on_device()) draw_padding(staged.subspan(value_bytes, padding_bytes));
    const Values on_device = carve_values(batch.uploaded.bytes(), shape, travel_type_, index);
    batch.inputs = on_device.inputs;
    batch.targets = on_device.targets;
  }
  const Clock::time_point start = Clock::now();
  resources_.copy.copy(batch.uploaded.data(), staged.data(), bytes);
  work.copy_call_ms += ms_between(start, Clock::now());
  work.copied_bytes += bytes;
  work.padding_bytes += padding_bytes;
  pinned.used_on(resources_.copy);
  return batch;
}

// Makes the values, or rounds those that came in fp32.
void Loader::finish_on_device(Batch& batch) {
  const DataShape shape = source_.shape();
  const PackedIndex& index = batch.layout.host;
  batch.generated =
      resources_.memory.allocate(carved_bytes<Values>(shape, plan_.input_type, index), resources_.compute);
  const Values values = carve_values(batch.generated.bytes(), shape, plan_.input_type, index);
  if (fills_on_host_) {
    launch(Convert{.from = batch.inputs, .to = values.inputs}, resources_.compute);
  } else {
    source_.fill(batch.layout, values.inputs, values.targets, resources_.compute);
    batch.targets = values.targets;
  }
  batch.inputs = values.inputs;
}

}  // namespace lockstep
