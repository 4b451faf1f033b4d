// The host's part of a batch: it draws the global batch, takes this rank's share, and writes what the device needs into
// pinned memory. That is always the index, and with it one of these:
//
//   the source fills on the device, or its table is resident   nothing
//   its table is streamed                                      the rows that the samples cover, each once
//   otherwise                                                  the batch's values
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/data/feed/loader.hpp"
#include "kernels/runtime/carver.hpp"

namespace lockstep {

// What says which samples a batch has. The host and the device hold it in the same layout.
struct BatchIndex {
  BatchIndex(Carver& memory, const Packing& packing, bool gathered);

  Index* step;          // followed by the number of its targets
  Index* first_inputs;  // by slot, if the batch is gathered from a table
  Index* first_targets;
  std::byte* packed;  // as Packing::write has it
};

// Inputs and targets, laid out in one block of memory.
struct BatchValues {
  BatchValues(Carver& memory, const DataShape& shape, DType input_type, Index input_rows, Index target_rows)
      : inputs(memory.matrix(input_type, input_rows, shape.inputs)),
        targets(memory.matrix(shape.target_type(), target_rows, shape.target_cols())) {}

  Matrix inputs;
  Matrix targets;
};

inline Index target_rows_of(const DataShape& shape, const PackedIndex& index) {
  return shape.target_per_step ? index.tokens : index.sequences;
}

class BatchMaker {
 public:
  // `table` is null unless batches are gathered from it.
  BatchMaker(SampleSource& source, const SampleTable* table, const LoaderResources& resources, const LoaderPlan& plan);

  // Every step from the plan's first on is asked for once. While rows are streamed, several threads may each make one.
  PreparedStep make(Index step);
  bool streams() const { return streams_; }
  // From now on no rows are sent.
  void stop_streaming() { streams_ = false; }
  // Steps that have not been drawn yet come out empty.
  void abandon();

 private:
  std::optional<std::vector<Sample>> draw_in_turn(Index step);
  std::vector<Sample> share_of(const std::vector<Sample>& samples, StepBatches& batches) const;
  void add_batch(std::span<const Sample> samples, PreparedStep& prepared);
  void send_rows(const BatchIndex& index, Batch& batch, Delivery& delivery, ShareWork& work);
  void send_values(Batch& batch, ShareWork& work);
  void send(Buffer staged, Batch& batch, ShareWork& work);

  SampleSource& source_;
  const SampleTable* table_;
  LoaderResources resources_;
  LoaderPlan plan_;
  std::mutex drawing_;
  std::condition_variable drawn_;
  Index next_draw_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> streams_;
  std::thread::id training_thread_ = std::this_thread::get_id();
  std::unique_ptr<Device> host_;  // if the source fills on the host
  std::unique_ptr<Stream> host_stream_;
};

}  // namespace lockstep
