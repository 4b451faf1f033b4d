// Puts the batches of many steps on the device at once, for samples that are one row each.
//
// The Loader's thread, events and copy cost the host tens of microseconds a step, which is many times a tiny network's
// whole step. Here they are paid once for hundreds of steps. What is left for each step is to list its samples.
#pragma once

#include <array>

#include "engine/data/feed/loader.hpp"
#include "kernels/mlp/staged.hpp"

namespace lockstep {

struct StagedRows {
  std::vector<StagedStep> steps;
  std::vector<Index> tokens;  // of each step, over all ranks
  ShareWork work;             // summed over the steps, but with the ids of the first alone
};

// The rows of the largest batch that this rank gets.
int most_rows_of(SampleSource& source, const LoaderPlan& plan);

class RowStager {
 public:
  // The plan must have one micro-batch. Its parts are not used.
  RowStager(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan, Index most_steps);

  // Fewer than were asked for, if the rows are large.
  Index most_steps() const { return most_steps_; }
  int most_rows() const { return most_rows_; }
  // The memory is the same for every call of stage().
  StagedBatches on_device() const { return {device_.steps, device_.inputs, device_.targets}; }
  // Replaces the batches by those of the next `count` steps, in the order of the compute stream.
  StagedRows stage(Index count);

 private:
  static constexpr std::size_t kSlots = 4;  // one more than the launches that the loop has in flight

  // The same layout on the host and on the device, so one copy moves what the device needs.
  struct Block {
    Block() = default;
    Block(std::span<std::byte> memory, const RowStager& stager);

    StagedStep* steps = nullptr;
    int* offsets = nullptr;
    Index* ids = nullptr;
    std::size_t index_bytes = 0;  // up to here
    Index* first_rows = nullptr;  // in a resident table: of all inputs, then of all targets
    int* lengths = nullptr;
    Matrix inputs;
    Matrix targets;
    std::size_t bytes = 0;
  };
  struct Slot {
    Buffer pinned;
    Block block;
    std::unique_ptr<Event> copied;
  };

  StagedRows list_samples(Index count, const Block& block);

  SampleSource& source_;
  LoaderResources resources_;
  LoaderPlan plan_;
  int most_rows_;
  Index most_steps_;
  Index next_step_;
  std::optional<DeviceTable> resident_;
  std::unique_ptr<Device> host_ = open_cpu_device(1);
  std::unique_ptr<Stream> host_stream_ = host_->make_stream(StreamRole::compute);
  Buffer memory_;
  Block device_;
  std::array<Slot, kSlots> slots_;
  std::size_t turns_ = 0;
};

}  // namespace lockstep
