#include "engine/data/loader.hpp"

#include "engine/data/sharding.hpp"
#include "kernels/runtime/carver.hpp"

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

}  // namespace

Loader::Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan)
    : source_(source),
      resources_(resources),
      plan_(plan),
      host_(open_cpu_device(1)),
      host_stream_(host_->make_stream(StreamRole::compute)) {
  thread_.submit([this] { resources_.device.attach_thread(); }).get();
  prefetch();
}

StepBatches Loader::next() {
  require(!ahead_.empty(), "a loader is asked for no more steps than planned");
  const Clock::time_point start = Clock::now();
  Prepared prepared = ahead_.front().get();
  resources_.spans.add_host_span(Activity::input, start);
  ahead_.pop_front();
  prefetch();

  Stream& compute = resources_.compute;
  resources_.spans.begin(compute, Activity::copy);
  compute.wait(*prepared.copied);
  if (source_.fills_on_device()) resources_.spans.begin(compute, Activity::input);
  for (Batch& batch : prepared.batches.micro_batches) {
    batch.uploaded.used_on(compute);
    if (source_.fills_on_device()) generate(batch);
  }
  return std::move(prepared.batches);
}

void Loader::prefetch() {
  for (; ahead_.size() < kStepsAhead && requested_ < plan_.steps; ++requested_) {
    ahead_.push_back(thread_.submit([this, step = requested_] { return prepare(step); }));
  }
}

Loader::Prepared Loader::prepare(Index step) {
  const std::vector<Sample> samples = source_.draw(step);
  Prepared prepared{.copied = resources_.device.make_event(EventUse::ordering)};
  StepBatches& batches = prepared.batches;
  batches.sequences = std::ssize(samples);
  for (const Sample& sample : samples) batches.tokens += sample.length;
  batches.targets = source_.shape().target_per_step ? batches.tokens : batches.sequences;

  const std::vector<Sample> share = split_by_work(samples, plan_.ranks)[plan_.rank];
  for (const std::vector<Sample>& part : split_by_work(share, plan_.micro_batches)) {
    if (!part.empty()) batches.micro_batches.push_back(upload(part));
  }
  resources_.copy.record(*prepared.copied);
  return prepared;
}

// The values, if the host has them, and the index travel as one block.
Batch Loader::upload(std::span<const Sample> samples) {
  Batch batch{.packing = Packing(samples)};
  const PackedIndex index = batch.packing.index();
  const DataShape shape = source_.shape();
  const std::size_t value_bytes = source_.fills_on_device() ? 0 : carved_bytes<Values>(shape, plan_.input_type, index);
  const std::size_t bytes = value_bytes + batch.packing.bytes();

  Buffer staged = resources_.pinned_memory.allocate_for_host(bytes);
  batch.uploaded = resources_.memory.allocate(bytes, resources_.copy);
  batch.packing.write(staged.data() + value_bytes);
  batch.layout = batch.packing.layout(batch.uploaded.data() + value_bytes);
  if (value_bytes > 0) {
    const Values on_host = carve_values(staged.bytes(), shape, plan_.input_type, index);
    source_.fill({index, index}, on_host.inputs, on_host.targets, *host_stream_);
    const Values on_device = carve_values(batch.uploaded.bytes(), shape, plan_.input_type, index);
    batch.inputs = on_device.inputs;
    batch.targets = on_device.targets;
  }
  resources_.copy.copy(batch.uploaded.data(), staged.data(), bytes);
  staged.used_on(resources_.copy);
  return batch;
}

void Loader::generate(Batch& batch) {
  const DataShape shape = source_.shape();
  const PackedIndex& index = batch.layout.host;
  batch.generated =
      resources_.memory.allocate(carved_bytes<Values>(shape, plan_.input_type, index), resources_.compute);
  const Values values = carve_values(batch.generated.bytes(), shape, plan_.input_type, index);
  batch.inputs = values.inputs;
  batch.targets = values.targets;
  source_.fill(batch.layout, batch.inputs, batch.targets, resources_.compute);
}

}  // namespace lockstep
