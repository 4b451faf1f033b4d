#pragma once

#include <vector>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// A stream of the CPU can keep its work in place of running it, as a CUDA stream does while a graph is recorded.
class RecordableStream : public Stream {
 public:
  using Calls = std::vector<std::function<void()>>;

  // Null ends the recording.
  void record_calls_in(Calls* calls) { recorded_ = calls; }

 protected:
  Calls* recorded_ = nullptr;
};

}  // namespace lockstep
