#pragma once

#include <memory>

#include "comm/world.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// The one exchange that data-parallel training needs.
class Collective : public Immovable {
 public:
  virtual const char* name() const = 0;
  // With its version.
  virtual std::string library() const { return name(); }
  // Queues values = the sum of all ranks' values. They are one row of fp32 or bf16 in device memory. Every rank must
  // queue the same sizes in the same order, always on the same stream.
  virtual void sum(Matrix values, Stream& stream) = 0;
  // The most of the GPU that it occupies while it runs.
  virtual int multiprocessors() const { return 0; }
  // Throws if the link has failed. Does not wait.
  virtual void check() {}
};

// For the CPU, and for GPUs that NCCL will not serve, whose data is then staged through pinned host memory.
std::unique_ptr<Collective> make_mpi_collective(const World& world, Device& device, double timeout_seconds);

// Only in a CUDA build. `gpu_shared` makes NCCL accept several ranks on one GPU: correct, but slow.
std::unique_ptr<Collective> make_nccl_collective(const World& world, const DeviceInfo& gpu, bool gpu_shared);

}  // namespace lockstep
