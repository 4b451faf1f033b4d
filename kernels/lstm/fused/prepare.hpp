#pragma once

#include <atomic>

#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep::fused {

// Readies a kernel for its first launch. The limit on shared memory belongs to the kernel, which other layers share, so
// it is set to all that the GPU has. Threads that share `prepared` may both do this, but neither launches before it.
inline void prepare(const void* kernel, std::atomic<bool>& prepared) {
  if (prepared) return;
  int gpu = 0;
  int bytes = 0;
  check_cuda(cudaGetDevice(&gpu), "finding the GPU");
  check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu), "reading the GPU's limits");
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
             "setting up the recurrence");
  prepared = true;
}

}  // namespace lockstep::fused
