// Makes one rank's batches. It draws the global batch, takes this rank's share, packs that into pinned memory, and
// queues the copy on the copy stream.
#pragma once

#include <functional>

#include "engine/data/batch.hpp"
#include "engine/data/feed/sharding.hpp"
#include "engine/data/source.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

struct PreparedStep {
  StepBatches batches;
  std::unique_ptr<Event> copied;
};

// Gives the steps' batches in order.
class BatchFeed : public Immovable {
 public:
  virtual PreparedStep take() = 0;
};

// The parts of a loader that can be replaced or wrapped. An empty one stands for the usual part.
struct LoaderParts {
  decltype(&split_by_work) split = split_by_work;
  std::vector<std::function<std::unique_ptr<SampleSource>(SampleSource&)>> source_decorators;
  // Returns at least `bytes` of host memory for a batch, all of which is copied. A token's inputs take `row_bytes`.
  std::function<Buffer(std::size_t bytes, const PackedIndex&, std::size_t row_bytes)> staging;
  // Decides when, and on which thread, the batches are made.
  std::function<std::unique_ptr<BatchFeed>(std::unique_ptr<BatchFeed>)> scheduler;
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
};

// A batch's inputs and targets, laid out in one block of memory.
struct BatchValues {
  Matrix inputs;
  Matrix targets;
  std::size_t bytes = 0;

  // Without memory it only works out the size.
  BatchValues(std::span<std::byte> memory, const DataShape& shape, DType input_type, const PackedIndex& index);
};

std::unique_ptr<BatchFeed> make_batch_maker(SampleSource& source, const LoaderResources& resources,
                                            const LoaderPlan& plan);

}  // namespace lockstep
