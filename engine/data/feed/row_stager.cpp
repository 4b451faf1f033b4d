#include "engine/data/feed/row_stager.hpp"

#include <algorithm>
#include <thread>

#include "kernels/gather/gather.hpp"
#include "kernels/runtime/carver.hpp"

namespace lockstep {
namespace {

// Samples of one length are dealt out in turn, as split_by_work does, so rank 0 is the busiest.
int own_rank(const LoaderPlan& plan) { return plan.plays_busiest ? 0 : plan.rank; }

Index steps_that_fit(const DataShape& shape, int rows, Index wanted) {
  constexpr Index kMostValues = 1 << 20;
  return std::clamp<Index>(kMostValues / (rows * (shape.inputs + shape.outputs)), 1, wanted);
}

}  // namespace

int most_rows_of(SampleSource& source, const LoaderPlan& plan) {
  return static_cast<int>(ceil_div(source.draw(0).size(), plan.ranks));
}

RowStager::Block::Block(std::span<std::byte> memory, const RowStager& stager) {
  const DataShape shape = stager.source_.shape();
  const Index rows = stager.most_steps_ * stager.most_rows_;
  Carver carver(memory);
  steps = reinterpret_cast<StagedStep*>(carver.bytes(stager.most_steps_ * sizeof(StagedStep)));
  offsets = reinterpret_cast<int*>(carver.bytes(2 * sizeof(int)));
  index_bytes = carver.used();
  ids = reinterpret_cast<Index*>(carver.bytes(rows * sizeof(Index)));
  first_rows = reinterpret_cast<Index*>(carver.bytes(2 * rows * sizeof(Index)));
  lengths = reinterpret_cast<int*>(carver.bytes(rows * sizeof(int)));
  inputs = carver.matrix(stager.plan_.input_type, rows, shape.inputs);
  targets = carver.matrix(shape.target_type(), rows, shape.target_cols());
  bytes = carver.used();
}

RowStager::RowStager(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan, Index most_steps)
    : source_(source),
      resources_(resources),
      plan_(plan),
      most_rows_(most_rows_of(source, plan)),
      most_steps_(steps_that_fit(source.shape(), most_rows_, most_steps)),
      next_step_(plan.first_step),
      memory_(resources.memory.allocate(Block({}, *this).bytes, resources.compute)),
      device_(memory_.bytes(), *this) {
  require(source.shape().longest == 1 && plan.micro_batches == 1, "staged samples are rows, and a step is one pass");
  for (Slot& slot : slots_) {
    slot.pinned = resources.pinned_memory.allocate_for_host(device_.bytes);
    slot.pinned.used_on(resources.compute);
    slot.block = Block(slot.pinned.bytes(), *this);
    slot.copied = resources.device.make_event(EventUse::ordering);
    std::fill_n(slot.block.lengths, device_.inputs.rows, 1);
  }
  resources.compute.copy(device_.lengths, slots_[0].block.lengths, device_.inputs.rows * sizeof(int));
  if (source.table() != nullptr && resources.tables.gathers())
    resident_ =
        resources.tables.find_or_upload(source, plan.input_type, plan.steps - plan.first_step, StepMemory::reserved);
}

StagedRows RowStager::stage(Index count) {
  require(count > 0 && count <= most_steps_, "no more steps are staged than there is room for");
  Slot& slot = slots_[turns_++ % kSlots];
  while (!slot.copied->done()) std::this_thread::yield();

  const Clock::time_point start = Clock::now();
  const Block& host = slot.block;
  StagedRows staged = list_samples(count, host);
  const int rows = host.offsets[1];
  const auto index_in = [rows](const Block& block) {
    return PackedIndex{rows, 1, rows, block.lengths, block.offsets, block.ids};
  };
  const auto fill = [&](const Block& block, Stream& stream) {
    source_.fill({index_in(host), index_in(block)}, block.inputs.row_range(0, rows), block.targets.row_range(0, rows),
                 stream);
  };
  const auto send = [&](void* to, const void* from, std::size_t bytes) {
    resources_.compute.copy(to, from, bytes);
    staged.work.copied_bytes += bytes;
  };
  for (int row = 0; resident_ && row < rows; ++row) {
    const FirstRows first = source_.first_rows(host.ids[row]);
    host.first_rows[row] = first.input;
    host.first_rows[rows + row] = first.target;
  }
  if (!resident_ && !source_.fills_on_device()) fill(host, *host_stream_);
  staged.work.fill_ms = ms_between(start, Clock::now());
  resources_.spans.add_host_span(Activity::input, start);

  resources_.spans.begin(resources_.compute, Activity::copy);
  send(device_.steps, host.steps, host.index_bytes + (source_.fills_on_device() ? rows * sizeof(Index) : 0));
  if (source_.fills_on_device()) {
    resources_.spans.begin(resources_.compute, Activity::input);
    fill(device_, resources_.compute);
  } else if (resident_) {
    send(device_.first_rows, host.first_rows, 2 * sizeof(Index) * rows);
    resources_.spans.begin(resources_.compute, Activity::input);
    launch(GatherSequences{{index_in(host), index_in(device_)},
                           {resident_->inputs, device_.first_rows, false, device_.inputs.row_range(0, rows)},
                           {resident_->targets, device_.first_rows + rows, false, device_.targets.row_range(0, rows)}},
           resources_.compute);
  } else {
    send(device_.inputs.data, host.inputs.data, host.inputs.row_range(0, rows).bytes());
    send(device_.targets.data, host.targets.data, host.targets.row_range(0, rows).bytes());
  }
  resources_.compute.record(*slot.copied);
  return staged;
}

StagedRows RowStager::list_samples(Index count, const Block& block) {
  StagedRows staged;
  int rows = 0;
  for (Index step = 0; step < count; ++step) {
    const std::vector<Sample> samples = source_.draw(next_step_++);
    const int size = static_cast<int>(samples.size());
    require(ceil_div(size, plan_.ranks) <= most_rows_, "no batch is larger than the first");
    const int first = rows;
    for (int place = own_rank(plan_); place < size; place += plan_.ranks) block.ids[rows++] = samples[place].id;
    // A rehearsal's sums add nothing, so its loss is the mean over the played share.
    staged.steps.push_back({first, rows - first, plan_.plays_busiest ? rows - first : size});
    staged.tokens.push_back(size);
    if (step > 0) continue;
    staged.work.ids.assign(block.ids, block.ids + rows);
    if (!plan_.plays_busiest) continue;
    staged.work.ids.resize(size);
    std::ranges::transform(samples, staged.work.ids.begin(), &Sample::id);
  }
  std::ranges::copy(staged.steps, block.steps);
  block.offsets[0] = 0;
  block.offsets[1] = rows;
  staged.work.samples = staged.work.tokens = rows;
  staged.work.longest = 1;
  return staged;
}

}  // namespace lockstep
