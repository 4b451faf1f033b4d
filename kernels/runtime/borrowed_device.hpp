// A device whose streams and memory belong to another library, such as PyTorch.
#pragma once

#include <span>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Several threads may use one at a time.
class BorrowedDevice : public Immovable {
 public:
  virtual const DeviceInfo& info() const = 0;
  // What a stream needs for its kernels.
  virtual std::size_t workspace_bytes() const = 0;
  // Wraps the owner's cudaStream_t, and makes its GPU this thread's. That neither waits nor takes device memory, so it
  // can be done for each call, and while the stream is captured. On a CPU, work is done at once on the calling thread.
  virtual std::unique_ptr<Stream> borrow_stream(void* native, std::span<std::byte> workspace) const = 0;
};

std::unique_ptr<BorrowedDevice> borrow_cpu(int threads);
// It exists only in a CUDA build.
std::unique_ptr<BorrowedDevice> borrow_gpu(int ordinal);

}  // namespace lockstep
