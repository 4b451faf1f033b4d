#include "engine/data/feed/batch_maker.hpp"

#include <algorithm>

#include "comm/world/host.hpp"
#include "engine/data/feed/row_runs.hpp"

namespace lockstep {

BatchIndex::BatchIndex(Carver& memory, const Packing& packing, bool gathered) {
  const Index slots = gathered ? packing.index().sequences : 0;
  const auto numbers = [&](Index count) { return reinterpret_cast<Index*>(memory.bytes(count * sizeof(Index))); };
  step = numbers(2);
  first_inputs = numbers(slots);
  first_targets = numbers(slots);
  packed = memory.bytes(packing.bytes());
}

BatchMaker::BatchMaker(SampleSource& source, const SampleTable* table, const LoaderResources& resources,
                       const LoaderPlan& plan)
    : source_(source),
      table_(table),
      resources_(resources),
      plan_(plan),
      next_draw_(plan.first_step),
      streams_(table != nullptr) {
  if (table != nullptr || source.fills_on_device()) return;
  host_ = open_cpu_device(1);
  host_stream_ = host_->make_stream(StreamRole::compute);
}

void BatchMaker::abandon() {
  abandoned_ = true;
  const std::lock_guard lock(drawing_);
  drawn_.notify_all();
}

// A source serves one thread at a time, and shuffles anew whenever it is asked for another epoch.
std::optional<std::vector<Sample>> BatchMaker::draw_in_turn(Index step) {
  std::unique_lock lock(drawing_);
  drawn_.wait(lock, [&] { return next_draw_ == step || abandoned_; });
  if (abandoned_) return std::nullopt;
  ++next_draw_;
  drawn_.notify_all();
  return source_.draw(step);
}

PreparedStep BatchMaker::make(Index step) {
  require(step < plan_.steps, "a loader is asked for no more steps than planned");
  const Clock::time_point start = Clock::now();
  const double cpu_ms_at_start = thread_cpu_ms();
  const std::optional<std::vector<Sample>> samples = draw_in_turn(step);
  if (!samples) return {};
  PreparedStep prepared{.batches = {.step = step}};
  StepBatches& batches = prepared.batches;
  const std::vector<Sample> share = share_of(*samples, batches);
  for (const std::vector<Sample>& part : split_by_work(share, plan_.micro_batches)) {
    if (!part.empty()) add_batch(part, prepared);
  }
  if (std::ranges::any_of(batches.micro_batches, [](const Batch& batch) { return batch.uploaded.data() != nullptr; })) {
    prepared.copied = resources_.device.make_event(EventUse::ordering);
    resources_.copy.record(*prepared.copied);
  }
  batches.work.prefetched = std::this_thread::get_id() != training_thread_;
  batches.work.fill_cpu_ms = thread_cpu_ms() - cpu_ms_at_start;
  batches.work.fill_ms = ms_between(start, Clock::now()) - batches.work.copy_call_ms;
  return prepared;
}

// It also fills in the step's counts.
std::vector<Sample> BatchMaker::share_of(const std::vector<Sample>& samples, StepBatches& batches) const {
  const std::vector<std::vector<Sample>> shares = plan_.parts.split(samples, plan_.ranks);
  const auto largest = std::ranges::max_element(shares, {}, tokens_in);
  const std::vector<Sample>& own = plan_.plays_busiest ? *largest : shares[plan_.rank];
  batches.sequences = std::ssize(samples);
  batches.tokens = tokens_in(samples);
  ShareWork& work = batches.work;
  work = {.samples = std::ssize(own), .tokens = tokens_in(own)};
  if (plan_.ranks > 1 && plan_.parts.split != split_by_work) {
    const Index fair = tokens_in(std::ranges::max(split_by_work(samples, plan_.ranks), {}, tokens_in));
    work.excess_tokens = tokens_in(*largest) - fair;
  }
  for (const Sample& sample : own) work.longest = std::max(work.longest, sample.length);
  for (const std::vector<Sample>& share : shares) {
    // A rehearsal's sums add nothing, so its loss is the mean over the played share.
    if (!plan_.plays_busiest || &share == &own) batches.targets += source_.count_targets(share);
    if (!plan_.plays_busiest && &share != &own) continue;
    for (const Sample& sample : share) work.ids.push_back(sample.id);
  }
  return own;
}

void BatchMaker::add_batch(std::span<const Sample> samples, PreparedStep& prepared) {
  Batch& batch = prepared.batches.micro_batches.emplace_back(Batch{.packing = Packing(samples)});
  Delivery& delivery = prepared.deliveries.emplace_back();
  ShareWork& work = prepared.batches.work;
  const bool gathered = table_ != nullptr;
  delivery.index = resources_.pinned_memory.allocate_for_host(carved_bytes<BatchIndex>(batch.packing, gathered));
  work.copied_bytes += delivery.index.bytes().size();
  const auto index = carve<BatchIndex>(delivery.index.bytes(), batch.packing, gathered);
  index.step[0] = prepared.batches.step;
  index.step[1] = prepared.batches.targets;
  batch.packing.write(index.packed);

  const PackedIndex slots = batch.packing.index();
  for (int slot = 0; gathered && slot < slots.sequences; ++slot) {
    const FirstRows first = source_.first_rows(slots.ids[slot]);
    index.first_inputs[slot] = first.input;
    index.first_targets[slot] = first.target;
  }
  if (streams_) send_rows(index, batch, delivery, work);
  if (host_stream_) send_values(batch, work);
}

void BatchMaker::send_rows(const BatchIndex& index, Batch& batch, Delivery& delivery, ShareWork& work) {
  const PackedIndex slots = batch.packing.index();
  const auto count = static_cast<std::size_t>(slots.sequences);
  const NeededRows inputs = find_needed_rows({index.first_inputs, count}, slots.lengths);
  const NeededRows targets = table_->targets ? find_needed_rows({index.first_targets, count},
                                                                table_->targets_by_step ? slots.lengths : nullptr)
                                             : NeededRows();
  const DataShape shape = source_.shape();
  const auto values_in = [&](const Buffer& memory) {
    return carve<BatchValues>(memory.bytes(), shape, plan_.input_type, inputs.count, targets.count);
  };
  Buffer staged = resources_.pinned_memory.allocate_for_host(
      carved_bytes<BatchValues>(shape, plan_.input_type, inputs.count, targets.count));
  write_runs(*table_->inputs, inputs.runs, values_in(staged).inputs);
  if (table_->targets) write_runs(*table_->targets, targets.runs, values_in(staged).targets);
  send(std::move(staged), batch, work);
  delivery.rows = {values_in(batch.uploaded).inputs, values_in(batch.uploaded).targets};
}

void BatchMaker::send_values(Batch& batch, ShareWork& work) {
  const PackedIndex index = batch.packing.index();
  const DataShape shape = source_.shape();
  const DType type = source_.host_type(plan_.input_type);
  const auto values_in = [&](const Buffer& memory) {
    return carve<BatchValues>(memory.bytes(), shape, type, index.tokens, target_rows_of(shape, index));
  };
  const std::size_t needed = carved_bytes<BatchValues>(shape, type, index.tokens, target_rows_of(shape, index));
  Buffer staged = plan_.parts.staging ? plan_.parts.staging(needed, index, shape.inputs * size_of(type))
                                      : resources_.pinned_memory.allocate_for_host(needed);
  work.padding_bytes += staged.bytes().size() - needed;
  source_.fill({index, index}, values_in(staged).inputs, values_in(staged).targets, *host_stream_);
  send(std::move(staged), batch, work);
  batch.inputs = values_in(batch.uploaded).inputs;
  batch.targets = values_in(batch.uploaded).targets;
}

void BatchMaker::send(Buffer staged, Batch& batch, ShareWork& work) {
  const std::size_t bytes = staged.bytes().size();
  batch.uploaded = resources_.memory.allocate(bytes, resources_.copy);
  const Clock::time_point start = Clock::now();
  resources_.copy.copy(batch.uploaded.data(), staged.data(), bytes);
  work.copy_call_ms += ms_between(start, Clock::now());
  work.copied_bytes += bytes;
  staged.used_on(resources_.copy);
}

}  // namespace lockstep
