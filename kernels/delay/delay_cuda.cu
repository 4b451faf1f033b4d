#include <algorithm>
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

// The other threads only hold their place.
__global__ void spin(std::uint64_t duration) {
  if (threadIdx.x == 0) {
    for (const std::uint64_t start = nanoseconds(); nanoseconds() - start < duration;) continue;
  }
  __syncthreads();
}

}  // namespace

void run_on_cuda(const Delay& op, CudaStream& stream) {
  // A block of NCCL 2.28's allreduce. Neither the recurrence nor a large matrix product fits beside it.
  constexpr int kNcclThreads = 544;
  constexpr std::size_t kNcclSharedBytes = 103'808;
  const auto duration = static_cast<std::uint64_t>(op.ms * 1e6);
  if (op.multiprocessors == 0) {
    spin<<<1, 1, 0, stream.native()>>>(duration);
  } else {
    const std::size_t bytes = std::min(kNcclSharedBytes, stream.device().shared_memory_per_block);
    check_cuda(cudaFuncSetAttribute(spin, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
               "setting up a delay");
    cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {static_cast<unsigned>(op.multiprocessors), 1, 1};
    const cudaLaunchConfig_t config{.gridDim = dim3(op.multiprocessors),
                                    .blockDim = dim3(kNcclThreads),
                                    .dynamicSmemBytes = bytes,
                                    .stream = stream.native(),
                                    .attrs = &cluster,
                                    .numAttrs = op.as_cluster ? 1U : 0U};
    check_cuda(cudaLaunchKernelEx(&config, spin, duration), "queueing a delay");
  }
  check_cuda(cudaGetLastError(), "queueing a delay");
}

}  // namespace lockstep
