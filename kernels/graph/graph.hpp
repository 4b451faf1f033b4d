// Work that is recorded once and queued many times, for the host's cost of one launch.
#pragma once

#include "kernels/runtime/launch.hpp"

namespace lockstep {

using GraphWork = std::function<void(Stream&)>;

// On a GPU this is a CUDA graph. On a CPU it is a list of calls, which saves only the code above the kernels.
class Graph : public Immovable {
 public:
  // `work` launches on the stream that it is given, and nothing runs yet. It must not wait for the stream. Every
  // argument is fixed: what changes between replays has to be in memory, and that memory has to outlive the graph.
  //
  // It replaces what was recorded before, but not in replays that are already queued. That is many times cheaper than a
  // new graph if only the arguments and sizes of the launches differ. If it throws, nothing may be replayed.
  virtual void record(const GraphWork& work) = 0;
  // Queues all the work on the stream that it was recorded for.
  virtual void replay() = 0;
};

// It is empty until its first record().
std::unique_ptr<Graph> make_graph(Stream& stream);
std::unique_ptr<Graph> record_graph(Stream& stream, const GraphWork& work);

std::unique_ptr<Graph> make_cuda_graph(CudaStream& stream);

}  // namespace lockstep
