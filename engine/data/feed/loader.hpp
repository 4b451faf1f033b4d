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

// Ways to feed a device badly, to show what each costs. None changes the result.
struct LoaderMistakes {
  bool no_shard = false;     // every rank takes the whole batch
  bool unbalanced = false;   // shares of equal count, cut from the batch sorted by length
  bool no_prefetch = false;  // a batch is made only when the step asks for it
  bool host_data = false;    // built-in data is drawn on the host, in fp32
  bool pageable = false;     // batches are staged in ordinary memory
  int pad_to = 0;            // each sequence travels padded to this length
  double delay_ms = 0;       // added to each batch
};

struct LoaderPlan {
  Index first_step = 0;
  Index steps = 0;  // where to stop, counted from step 0
  int rank = 0;
  int ranks = 1;
  bool plays_busiest = false;  // a rehearsal: each step's largest share is taken, whatever `rank` is
  int micro_batches = 1;
  DType input_type = DType::f32;
  LoaderMistakes mistakes;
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
  Prepared take();
  Prepared prepare(Index step);
  std::vector<Sample> share_of(const std::vector<Sample>& samples, StepBatches& batches) const;
  Batch upload(std::span<const Sample> samples, ShareWork& work);
  void finish_on_device(Batch& batch);

  SampleSource& source_;
  LoaderResources resources_;
  LoaderPlan plan_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<Stream> host_stream_;
  bool fills_on_host_;
  DType travel_type_;  // of the inputs
  std::vector<std::byte> pageable_;
  Index requested_;
  std::deque<std::future<Prepared>> ahead_;
  WorkerThread thread_;  // last, so that it stops before what it uses is destroyed
};

}  // namespace lockstep
