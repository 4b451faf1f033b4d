// Has each step's batch on the device before the step needs it.
//
// A thread draws the global batch, takes this rank's share, packs it into pinned memory, and queues the copy on the
// copy stream, a few steps ahead. The compute stream then only waits for an event that has long been reached.
#pragma once

#include <deque>
#include <future>

#include "engine/data/batch.hpp"
#include "engine/data/source.hpp"
#include "kernels/runtime/spans.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {

struct LoaderResources {
  Device& device;
  CachingAllocator& memory;
  CachingAllocator& pinned_memory;
  Stream& compute;
  Stream& copy;
  SpanRecorder& spans;
};

struct LoaderPlan {
  Index steps = 0;
  int rank = 0;
  int ranks = 1;
  int micro_batches = 1;
  DType input_type = DType::f32;
};

class Loader {
 public:
  Loader(SampleSource& source, const LoaderResources& resources, const LoaderPlan& plan);

  // The next step's batches, ready in the order of the compute stream.
  StepBatches next();

 private:
  static constexpr std::size_t kStepsAhead = 2;

  struct Prepared {
    StepBatches batches;
    std::unique_ptr<Event> copied;
  };

  void prefetch();
  Prepared prepare(Index step);
  Batch upload(std::span<const Sample> samples);
  void generate(Batch& batch);

  SampleSource& source_;
  LoaderResources resources_;
  LoaderPlan plan_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<Stream> host_stream_;
  Index requested_ = 0;
  std::deque<std::future<Prepared>> ahead_;
  WorkerThread thread_;  // last, so that it stops before what it uses is destroyed
};

}  // namespace lockstep
