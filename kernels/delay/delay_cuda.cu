#include <cstdint>

#include "kernels/delay/delay.hpp"
#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep {
namespace {

// Unlike clock64(), this clock does not change with the GPU's frequency.
__device__ std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(std::uint64_t duration) {
  for (const std::uint64_t start = nanoseconds(); nanoseconds() - start < duration;) continue;
}

}  // namespace

void run_on_cuda(const Delay& op, CudaStream& stream) {
  spin<<<1, 1, 0, stream.native()>>>(static_cast<std::uint64_t>(op.ms * 1e6));
  check_cuda(cudaGetLastError(), "queueing a delay");
}

}  // namespace lockstep
