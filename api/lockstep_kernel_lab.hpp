// Lets one file of kernels be compiled twice: by nvcc for the GPU, and as plain C++ for the check's emulator.
#pragma once

#include <lockstep_labs.hpp>

#ifdef __CUDACC__

namespace lockstep::lab {

__device__ inline float load(const GpuMatrix& matrix, int row, int col) { return matrix.data[row * matrix.cols + col]; }
__device__ inline void store(const GpuMatrix& matrix, int row, int col, float value) {
  matrix.data[row * matrix.cols + col] = value;
}

namespace entry {

inline const char* launch_on_gpu(const Launch& launch, Product product, void* cuda_stream) {
  void* arguments[] = {&product};
  const cudaError_t status =
      cudaLaunchKernel(reinterpret_cast<const void*>(launch.kernel), dim3(launch.grid.x, launch.grid.y),
                       dim3(launch.block.x, launch.block.y), arguments, 0, static_cast<cudaStream_t>(cuda_stream));
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

template <decltype(Kernel::plan) Plan>
constexpr Kernel kernel{Plan, nullptr, launch_on_gpu};

}  // namespace entry
}  // namespace lockstep::lab

#else

namespace lockstep::lab {
namespace entry {

inline Emulator* emulator = nullptr;  // it is global because CUDA's threadIdx is

template <decltype(Kernel::plan) Plan>
constexpr Kernel kernel{Plan, &emulator, nullptr};

}  // namespace entry

inline float load(const GpuMatrix& matrix, int row, int col, int line = __builtin_LINE()) {
  return entry::emulator->load(matrix, row, col, line);
}
inline void store(const GpuMatrix& matrix, int row, int col, float value, int line = __builtin_LINE()) {
  entry::emulator->store(matrix, row, col, value, line);
}

}  // namespace lockstep::lab

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // the emulator runs one block at a time
#define __syncthreads() lockstep::lab::entry::emulator->wait_for_block(__LINE__)
// NOLINTEND(bugprone-reserved-identifier)
#define threadIdx (lockstep::lab::entry::emulator->thread)
#define blockIdx (lockstep::lab::entry::emulator->block)
#define blockDim (lockstep::lab::entry::emulator->block_size)
#define gridDim (lockstep::lab::entry::emulator->grid_size)

#endif
