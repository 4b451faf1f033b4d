#pragma once

#include <functional>

#include "engine/memory/tensor.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

class BackgroundWork;

// What a layer needs to run once.
struct Context {
  Stream& stream;
  CachingAllocator& memory;
  SpanRecorder& spans;
  bool training = false;
  Index step = 0;
  bool accumulate = false;  // add to the gradients: true for all but a step's first micro-batch
  // If it is set, backward calls it with the number of each layer whose gradients it has queued.
  std::function<void(int layer)> on_gradients;
  const Index* device_step = nullptr;    // `step` in device memory, for work that a graph replays
  BackgroundWork* background = nullptr;  // set only if all of the model's layers are replayable

  Tensor tensor(DType dtype, Index rows, Index cols) const { return {memory, stream, dtype, rows, cols}; }
  Buffer buffer(std::size_t bytes) const { return memory.allocate(bytes, stream); }
};

}  // namespace lockstep
