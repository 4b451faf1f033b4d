#pragma once

#include <memory>

#include "comm/link/link.hpp"
#include "comm/world/world.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// The one exchange that data-parallel training needs.
class Transport : public Immovable {
 public:
  virtual const char* name() const = 0;
  // With its version.
  virtual std::string library() const { return name(); }
  // Queues values = the sum of all ranks' values. They are one row of fp32 or bf16 in device memory. Every rank must
  // queue the same sizes in the same order, always on the same stream.
  virtual void all_reduce(Matrix values, Stream& stream) = 0;
  // The most of the GPU that it occupies while it runs.
  virtual int multiprocessors() const { return 0; }
  // Throws if the link has failed. Does not wait.
  virtual void check() {}
};

// For the CPU, and for GPUs that NCCL will not serve, whose data is then staged through pinned host memory.
std::unique_ptr<Transport> make_mpi_transport(const World& world, Device& device, double timeout_seconds);

// Only in a CUDA build. `gpu_shared` makes NCCL accept several ranks on one GPU: correct, but slow.
std::unique_ptr<Transport> make_nccl_transport(const World& world, const DeviceInfo& gpu, bool gpu_shared);

// Its sums hold the stream for as long as the link would, and leave the values as they are.
std::unique_ptr<Transport> make_modelled_transport(const Rehearsal& rehearsal, const DeviceInfo& device);

}  // namespace lockstep
