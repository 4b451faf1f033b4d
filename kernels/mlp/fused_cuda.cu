#include <cuda_pipeline_primitives.h>

#include "kernels/mlp/fused_narrow.cuh"
#include "kernels/mlp/fused_passes.hpp"
#include "kernels/mlp/fused_steps.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

using mlp::kSide;
using mlp::Vec4;

struct Block {
  static constexpr int kSize = mlp::kBlockSize;
  static constexpr int kLanes = mlp::kLanes;

  __device__ static int thread() { return threadIdx.x; }
  __device__ static unsigned now() { return static_cast<unsigned>(clock()); }
  __device__ static void sync() { __syncthreads(); }
  // From Ampere on, the copy goes on by itself while the thread computes.
  __device__ static void fetch(float* to, const float* from) { __pipeline_memcpy_async(to, from, sizeof(float)); }
  __device__ static void await_fetches() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  __device__ static float sum(const float* values, int count) {
    float total = 0;
    LOCKSTEP_NO_UNROLL
    for (int at = thread() % kWarpThreads; at < count; at += kWarpThreads) total += values[at];
    for (int apart = 1; apart < kWarpThreads; apart *= 2) total += __shfl_xor_sync(kAllLanes, total, apart);
    return total;
  }

  // Adds the tiles of `split_threads` neighbours, and returns row thread % 4 of the sum. In the
  // first two rounds a thread gives away half of its rows, which takes far fewer shuffles than adding all of them.
  __device__ static Vec4 sum_split_tiles(const mlp::Tile& sums, int split_threads) {
    const auto swap_and_add = [&](const Vec4& low, const Vec4& high, int apart) {
      const bool keeps_high = (thread() & apart) != 0;
      Vec4 kept;
      for (int i = 0; i < kSide; ++i) {
        kept[i] = (keeps_high ? high[i] : low[i]) + __shfl_xor_sync(kAllLanes, keeps_high ? low[i] : high[i], apart);
      }
      return kept;
    };
    Vec4 row =
        swap_and_add(swap_and_add(sums.rows[0], sums.rows[1], 1), swap_and_add(sums.rows[2], sums.rows[3], 1), 2);
#pragma unroll
    for (int apart = kSide; apart < kLanes; apart *= 2) {
      if (apart >= split_threads) break;
      for (int i = 0; i < kSide; ++i) row[i] += __shfl_xor_sync(kAllLanes, row[i], apart);
    }
    return row;
  }
};

template <class Passes>
__global__ void __launch_bounds__(mlp::kBlockSize, 1)
    fused_mlp_kernel(const FusedMlpSteps op, const mlp::FusedPlan plan, const mlp::UpdateRule* rules) {
  extern __shared__ Vec4 memory[];
  mlp::FusedSteps<Block, Passes>(op, plan, memory).run(rules);
}

}  // namespace

void run_on_cuda(const FusedMlpSteps& op, CudaStream& stream) {
  // These take powers and cosines in double, so they are worked out side by side beforehand.
  auto* rules =
      reinterpret_cast<mlp::UpdateRule*>(Carver(stream.workspace()).bytes(op.losses.cols * sizeof(mlp::UpdateRule)));
  for_each_element(stream, "scheduling updates", 1, op.losses.cols,
                   [op, rules] __device__(Index /*row*/, Index step) { rules[step] = mlp::UpdateRule::of(op, step); });

  const mlp::FusedPlan plan(op.shape, mlp::kBlockSize);
  const auto bytes = static_cast<int>(plan.bytes());
  const auto kernel =
      plan.narrow ? fused_mlp_kernel<mlp::NarrowPasses<Block>> : fused_mlp_kernel<mlp::TiledPasses<Block>>;
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
             "reserving the fused MLP's shared memory");
  kernel<<<1, mlp::kBlockSize, bytes, stream.native()>>>(op, plan, rules);
  check_cuda(cudaGetLastError(), "launching the fused MLP");
}

}  // namespace lockstep
