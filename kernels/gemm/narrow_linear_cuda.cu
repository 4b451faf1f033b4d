#include "kernels/gemm/narrow_linear.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

constexpr int kNarrowWarps = 32;
constexpr int kNarrowThreads = kNarrowWarps * kWarpThreads;

// A block takes 32 columns of one output's weights, and its warps share out the rows. The bias is the weight of a last
// column of ones.
__device__ void sum_weight_gradients(const LinearBackward& op, int output, int strip) {
  __shared__ float by_warp[kNarrowWarps][kWarpThreads];
  const Index col = strip * kWarpThreads + threadIdx.x;
  float sum = 0;
#pragma unroll 8
  for (int row = threadIdx.y; row < op.x.rows; row += kNarrowWarps) {
    sum += load(op.dy, row, output) * (col < op.x.cols ? load(op.x, row, col) : 1.0F);
  }
  by_warp[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || col > op.x.cols) return;
  for (int warp = 1; warp < kNarrowWarps; ++warp) sum += by_warp[warp][threadIdx.x];
  const auto write = [&](Matrix to, Index row, Index at) {
    store(to, row, at, op.accumulate ? sum + load(to, row, at) : sum);
  };
  col < op.x.cols ? write(op.d_weight, output, col) : write(op.d_bias, 0, output);
}

// The first blocks sum the gradients of the parameters. In the others, a thread writes one element of dx.
__global__ void __launch_bounds__(kNarrowThreads) narrow_backward_kernel(LinearBackward op, int strips) {
  const auto outputs = static_cast<int>(op.dy.cols);
  const auto block = static_cast<int>(blockIdx.x);
  if (block < outputs * strips) return sum_weight_gradients(op, block / strips, block % strips);
  const int item = ((block - outputs * strips) * kNarrowWarps + threadIdx.y) * kWarpThreads + threadIdx.x;
  if (item >= op.dx.size()) return;
  const int row = item / static_cast<int>(op.dx.cols);
  const int col = item % static_cast<int>(op.dx.cols);
  float sum = 0;
#pragma unroll 4
  for (int output = 0; output < outputs; ++output) sum += load(op.dy, row, output) * load(op.weight, output, col);
  store(op.dx, row, col, sum);
}

// A warp takes one element of y.
__global__ void __launch_bounds__(kBlockThreads) narrow_forward_kernel(LinearForward op) {
  const int item = (blockIdx.x * kBlockThreads + threadIdx.x) / kWarpThreads;
  if (item >= op.y.size()) return;
  const int lane = threadIdx.x % kWarpThreads;
  const int row = item / static_cast<int>(op.y.cols);
  const int output = item % static_cast<int>(op.y.cols);
  const float bias = op.bias.present() ? load(op.bias, 0, output) : 0.0F;
  float sum = 0;
#pragma unroll 4
  for (int col = lane; col < op.x.cols; col += kWarpThreads) sum += load(op.x, row, col) * load(op.weight, output, col);
  for (int apart = kWarpThreads / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(kAllLanes, sum, apart);
  if (lane == 0) store(op.y, row, output, sum + bias);
}

}  // namespace

void run_narrow_on_cuda(const LinearForward& op, CudaStream& stream) {
  if (op.y.size() == 0) return;
  narrow_forward_kernel<<<ceil_div(op.y.size() * kWarpThreads, kBlockThreads), kBlockThreads, 0, stream.native()>>>(op);
  check_cuda(cudaGetLastError(), "a narrow linear layer");
}

void run_narrow_on_cuda(const LinearBackward& op, CudaStream& stream) {
  const auto strips = static_cast<int>(ceil_div(op.x.cols + 1, kWarpThreads));
  const Index blocks = op.dy.cols * strips + (op.dx.present() ? ceil_div(op.dx.size(), kNarrowThreads) : 0);
  if (blocks == 0) return;
  narrow_backward_kernel<<<blocks, dim3(kWarpThreads, kNarrowWarps), 0, stream.native()>>>(op, strips);
  check_cuda(cudaGetLastError(), "a narrow linear layer's backward");
}

}  // namespace lockstep
