// Has each step's batch on the device before the step needs it. A thread makes the batches a few steps ahead, so the
// compute stream waits at most for an event that has long been reached.
#pragma once

#include <functional>

#include "engine/data/batch.hpp"
#include "engine/data/feed/resident_tables.hpp"
#include "engine/data/feed/sharding.hpp"
#include "engine/data/source.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

class BatchMaker;

// What the device needs to finish a batch.
struct Delivery {
  Buffer index;                     // a BatchIndex, in pinned memory
  std::optional<DeviceTable> rows;  // of a table that is streamed
};

struct PreparedStep {
  StepBatches batches;
  std::vector<Delivery> deliveries;  // one a micro-batch
  std::unique_ptr<Event> copied;     // null if nothing went through the copy stream
};

// Gives the steps' batches in order.
using BatchFeed = std::function<PreparedStep()>;

// The parts of a loader that can be replaced or wrapped. An empty one stands for the usual part.
struct LoaderParts {
  decltype(&split_by_work) split = split_by_work;
  std::vector<std::function<std::unique_ptr<SampleSource>(SampleSource&)>> source_decorators;
  // Returns at least `bytes` of host memory for a batch, all of which is copied. A token's inputs take `row_bytes`.
  // With it, a table's samples are cut out on the host and travel whole.
  std::function<Buffer(std::size_t bytes, const PackedIndex&, std::size_t row_bytes)> staging;
  // Decides when, and on which thread, the batches are made.
  std::function<BatchFeed(BatchFeed)> scheduler;
};

struct LoaderPlan {
  static constexpr Index kEndless = Index{1} << 40;

  Index first_step = 0;
  Index steps = 0;  // where to stop, counted from step 0
  int rank = 0;
  int ranks = 1;
  bool plays_busiest = false;  // a rehearsal: each step's largest share is taken, whatever `rank` is
  int micro_batches = 1;
  DType input_type = DType::f32;
  LoaderParts parts;
};

struct LoaderResources {
  Device& device;
  CachingAllocator& memory;
  CachingAllocator& pinned_memory;
  Stream& compute;
  Stream& copy;
  SpanRecorder& spans;
  ResidentTables& tables;
};

class Loader {
 public:
  Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan);

  // Returns the next step's batches, which are ready in the order of the compute stream.
  StepBatches next();

 private:
  void try_to_keep_table(StepMemory known);
  void finish_on_device(Batch& batch, Delivery& delivery) const;

  LoaderResources resources_;
  DType input_type_;
  Index steps_;
  Index steps_taken_ = 0;
  bool device_could_fill_;
  SampleSource* source_;  // the outermost decorator, if there is one
  std::vector<std::unique_ptr<SampleSource>> decorators_;
  const SampleTable* table_ = nullptr;  // if batches are gathered from it
  std::optional<DeviceTable> resident_;
  std::shared_ptr<BatchMaker> maker_;
  BatchFeed feed_;
};

}  // namespace lockstep
