#include "kernels/convert/transpose.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

constexpr int kTileRows = 128;
constexpr int kTileWarps = kBlockThreads / kWarpThreads;

// A tile passes through shared memory, so that a warp both reads and writes neighbouring values. Its spare column puts
// the values of a column into different banks.
__global__ void __launch_bounds__(kBlockThreads) transpose_kernel(ConstMatrix from, Matrix to, unsigned tiles_across) {
  __shared__ float tile[kTileRows][kWarpThreads + 1];
  const Index first_row = Index{blockIdx.x / tiles_across} * kTileRows;
  const Index first_col = Index{blockIdx.x % tiles_across} * kWarpThreads;
#pragma unroll
  for (int i = 0; i < kTileRows / kTileWarps; ++i) {
    const int row = i * kTileWarps + threadIdx.y;
    const bool exists = first_row + row < from.rows && first_col + threadIdx.x < from.cols;
    tile[row][threadIdx.x] = exists ? __ldg(from.at<float>(first_row + row, first_col + threadIdx.x)) : 0;
  }
  __syncthreads();
  for (int col = threadIdx.y; col < kWarpThreads && first_col + col < from.cols; col += kTileWarps) {
#pragma unroll
    for (int i = 0; i < kTileRows / kWarpThreads; ++i) {
      const int row = i * kWarpThreads + threadIdx.x;
      if (first_row + row < from.rows) *to.at<float>(first_col + col, first_row + row) = tile[row][col];
    }
  }
}

}  // namespace

void transpose(ConstMatrix from, Matrix to, CudaStream& stream) {
  require(from.dtype == DType::f32 && to.dtype == DType::f32 && from.rows == to.cols && from.cols == to.rows,
          "a transpose is between fp32 matrices whose shapes mirror each other");
  const Index tiles_across = ceil_div(from.cols, kWarpThreads);
  transpose_kernel<<<ceil_div(from.rows, kTileRows) * tiles_across, dim3(kWarpThreads, kTileWarps), 0,
                     stream.native()>>>(from, to, tiles_across);
  check_cuda(cudaGetLastError(), "transposing");
}

}  // namespace lockstep
