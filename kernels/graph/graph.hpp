// Work that is recorded once and queued many times, for the host's cost of one launch.
#pragma once

#include "kernels/runtime/launch.hpp"

namespace lockstep {

class Graph : public Immovable {
 public:
  // Queues all the work on the stream that it was recorded for.
  virtual void replay() = 0;
};

using GraphWork = std::function<void(Stream&)>;

// `work` launches on the stream that it is given, and nothing runs yet. It must not wait or use events. Every argument
// is fixed: what changes between replays has to be in memory, and that memory has to outlive the graph.
//
// On a GPU this is a CUDA graph. On a CPU it is a list of calls, which saves only the code above the kernels.
std::unique_ptr<Graph> record_graph(Stream& stream, const GraphWork& work);

std::unique_ptr<Graph> record_cuda_graph(CudaStream& stream, const GraphWork& work);

}  // namespace lockstep
