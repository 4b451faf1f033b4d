#include "kernels/pool/pool.hpp"
#include "kernels/sequence/for_each_token.cuh"

namespace lockstep {
namespace {

constexpr int kStepLanes = 16;

// A block takes 128 columns of one sequence, and its warps share out the steps.
__global__ void __launch_bounds__(kStepLanes* kWarpThreads) mean_pool_kernel(Pool op) {
  const PackedIndex& index = op.layout.device;
  const int slot = blockIdx.x;
  const int length = index.lengths[slot];
  const Index col = (blockIdx.y * kWarpThreads + threadIdx.x) * kQuad;
  Quad sum{};
#pragma unroll 4
  for (int step = threadIdx.y; step < length; step += kStepLanes) {
    sum = sum + load_quad(op.steps, index.row(slot, step), col);
  }
  sum = sum_over_warps<kStepLanes>(sum);
  if (threadIdx.y == 0) store_quad(op.pooled, slot, col, sum * (1.0F / length));
}

}  // namespace

void run_on_cuda(const Pool& op, CudaStream& stream) {
  if (op.pooling == Pooling::mean) {
    const dim3 grid(op.pooled.rows, ceil_div(op.pooled.cols, kTokenStride));
    mean_pool_kernel<<<grid, dim3(kWarpThreads, kStepLanes), 0, stream.native()>>>(op);
    return check_cuda(cudaGetLastError(), "pooling");
  }
  for_each_element(stream, "pooling", op.pooled.rows, op.pooled.cols, [op] __device__(Index slot, Index col) {
    const PackedIndex& index = op.layout.device;
    const int step = col < op.forward_cols ? index.lengths[slot] - 1 : 0;
    store(op.pooled, slot, col, load(op.steps, index.row(slot, step), col));
  });
}

void run_on_cuda(const PoolBackward& op, CudaStream& stream) {
  for_each_token(stream, "pooling backward", op.layout.device, [op] __device__(Index row, TokenPlace at, Index first) {
    const int length = op.layout.device.lengths[at.slot];
    for (Index col = first; col < op.d_steps.cols; col += kTokenStride) {
      Quad gradient = load_quad(op.d_pooled, at.slot, col);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        gradient[i] *= pooling_weight(op.pooling, col + i >= op.forward_cols, at.step, length);
      }
      store_quad(op.d_steps, row, col, gradient);
    }
  });
}

}  // namespace lockstep
