// blockIdx.y is the matrix, and the grid is as wide as the largest needs. kRank is the rank rounded up, so that a
// thread's sums can lie in registers. Each thread issues a batch of loads before it uses any of them.
#include "kernels/low_rank/low_rank.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

constexpr int kProjectWarps = 4;
constexpr int kProjectRows = 4;  // of a warp, which loads last_q once for all of them
constexpr int kOrthonormalizeThreads = 512;
constexpr int kMultiplyWarps = 16;
constexpr int kReconstructThreads = 128;
constexpr int kReconstructRows = 32;
constexpr int kLoadsInFlight = 8;

template <class Number>
__device__ Number sum_over_lanes(Number value) {
#pragma unroll
  for (int distance = kWarpThreads / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

template <int kRank>
__global__ void __launch_bounds__(kProjectWarps* kWarpThreads) project_kernel(LowRankStep op) {
  constexpr int kCols = kLoadsInFlight / kProjectRows;
  const LowRankMatrix m = op.matrices[blockIdx.y];
  const int first_row = (blockIdx.x * kProjectWarps + threadIdx.y) * kProjectRows;
  if (first_row >= m.rows) return;
  float sums[kProjectRows][kRank]{};
  for (int first_col = threadIdx.x; first_col < m.cols; first_col += kCols * kWarpThreads) {
    float values[kCols][kProjectRows];
#pragma unroll
    for (int load = 0; load < kLoadsInFlight; ++load) {
      const int row = first_row + load % kProjectRows;
      const int col = first_col + load / kProjectRows * kWarpThreads;
      const Index at = Index{row} * m.cols + col;
      values[load / kProjectRows][load % kProjectRows] =
          row < m.rows && col < m.cols ? m.error[at] + m.gradient[at] : 0;
    }
#pragma unroll
    for (int c = 0; c < kCols; ++c) {
      const int col = first_col + c * kWarpThreads;
      if (col >= m.cols) break;
#pragma unroll
      for (int r = 0; r < kRank; ++r) {
        const float q = r < op.rank ? __ldg(m.last_q + Index{r} * m.cols + col) : 0;
#pragma unroll
        for (int i = 0; i < kProjectRows; ++i) sums[i][r] += values[c][i] * q;
      }
#pragma unroll
      for (int i = 0; i < kProjectRows; ++i) {
        if (first_row + i < m.rows) m.error[Index{first_row + i} * m.cols + col] = values[c][i];
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kProjectRows; ++i) {
#pragma unroll
    for (int r = 0; r < kRank; ++r) {
      const float sum = sum_over_lanes(sums[i][r]);
      if (threadIdx.x == 0 && r < op.rank && first_row + i < m.rows) m.p[Index{r} * m.rows + first_row + i] = sum;
    }
  }
}

// One block for each matrix. A warp takes one element of P^T P at a time.
template <int kRank>
__global__ void __launch_bounds__(kOrthonormalizeThreads) orthonormalize_kernel(LowRankStep op) {
  __shared__ Orthonormalizer orthonormalizer;
  const LowRankMatrix m = op.matrices[blockIdx.y];
  const int lane = threadIdx.x % kWarpThreads;
  for (int pair = threadIdx.x / kWarpThreads; pair < op.rank * (op.rank + 1) / 2;
       pair += kOrthonormalizeThreads / kWarpThreads) {
    int i = 0;
    int j = pair;
    while (j > i) j -= ++i;
    double sum = 0;
#pragma unroll kLoadsInFlight
    for (int row = lane; row < m.rows; row += kWarpThreads) {
      sum += static_cast<double>(m.p[Index{i} * m.rows + row]) * m.p[Index{j} * m.rows + row];
    }
    sum = sum_over_lanes(sum);
    if (lane == 0) orthonormalizer.lower[i][j] = sum;
  }
  __syncthreads();
  if (threadIdx.x == 0) orthonormalizer.factor(op.rank);
  __syncthreads();
  for (int row = threadIdx.x; row < m.rows; row += kOrthonormalizeThreads) {
    orthonormalizer.apply<kRank>(m.p + row, m.rows, op.rank);
  }
}

// Q = M^T P. A block takes 32 columns of M, and its warps share the rows.
template <int kRank>
__global__ void __launch_bounds__(kMultiplyWarps* kWarpThreads) multiply_kernel(LowRankStep op) {
  __shared__ float by_warp[kMultiplyWarps][kWarpThreads];
  const LowRankMatrix m = op.matrices[blockIdx.y];
  if (blockIdx.x * kWarpThreads >= m.cols) return;
  const int col = blockIdx.x * kWarpThreads + threadIdx.x;
  float sums[kRank]{};
  for (int first_row = threadIdx.y * kWarpThreads; first_row < m.rows; first_row += kMultiplyWarps * kWarpThreads) {
    float values[kWarpThreads];
#pragma unroll
    for (int i = 0; i < kWarpThreads; ++i) {
      values[i] = first_row + i < m.rows && col < m.cols ? m.error[Index{first_row + i} * m.cols + col] : 0;
    }
#pragma unroll
    for (int r = 0; r < kRank; ++r) {
      const int row = first_row + threadIdx.x;  // each lane fetches P for one of the rows
      const float p = r < op.rank && row < m.rows ? m.p[Index{r} * m.rows + row] : 0;
#pragma unroll
      for (int i = 0; i < kWarpThreads; ++i) sums[r] += values[i] * __shfl_sync(kAllLanes, p, i);
    }
  }
#pragma unroll
  for (int r = 0; r < kRank; ++r) {
    by_warp[threadIdx.y][threadIdx.x] = sums[r];
    __syncthreads();
    if (threadIdx.y == 0 && r < op.rank && col < m.cols) {
      float sum = 0;
      for (int warp = 0; warp < kMultiplyWarps; ++warp) sum += by_warp[warp][threadIdx.x];
      m.q[Index{r} * m.cols + col] = m.own_q[Index{r} * m.cols + col] = sum;
    }
    __syncthreads();
  }
}

__host__ __device__ int reconstruct_strips(const LowRankMatrix& m) { return ceil_div(m.cols, kReconstructThreads); }

// A thread keeps one column's Q, and walks down the block's rows.
template <int kRank>
__global__ void __launch_bounds__(kReconstructThreads) reconstruct_kernel(LowRankStep op) {
  __shared__ __align__(16) float p[kReconstructRows][kRank];
  const LowRankMatrix m = op.matrices[blockIdx.y];
  const int first_row = blockIdx.x / reconstruct_strips(m) * kReconstructRows;
  const int col = blockIdx.x % reconstruct_strips(m) * kReconstructThreads + threadIdx.x;
  if (first_row >= m.rows) return;
  for (int item = threadIdx.x; item < kReconstructRows * kRank; item += kReconstructThreads) {
    const int i = item % kReconstructRows;
    const int r = item / kReconstructRows;
    p[i][r] = r < op.rank && first_row + i < m.rows ? m.p[Index{r} * m.rows + first_row + i] : 0;
  }
  __syncthreads();
  if (col >= m.cols) return;

  float q[kRank];
  float own_q[kRank];
#pragma unroll
  for (int r = 0; r < kRank; ++r) {
    q[r] = r < op.rank ? m.q[Index{r} * m.cols + col] : 0;
    own_q[r] = r < op.rank ? m.own_q[Index{r} * m.cols + col] : 0;
  }
  for (int batch = 0; batch < kReconstructRows; batch += kLoadsInFlight) {
    const Index first = Index{first_row + batch} * m.cols + col;
    const int rows = m.rows - first_row - batch;
    float errors[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) errors[i] = i < rows ? m.error[first + Index{i} * m.cols] : 0;
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      float all = 0;
      float own = 0;
#pragma unroll
      for (int r = 0; r < kRank; ++r) {
        all += p[batch + i][r] * q[r];
        own += p[batch + i][r] * own_q[r];
      }
      if (i >= rows) break;
      m.gradient[first + Index{i} * m.cols] = all;
      m.error[first + Index{i} * m.cols] = errors[i] - own;
    }
  }
#pragma unroll
  for (int r = 0; r < kRank; ++r) {
    if (first_row == 0 && r < op.rank) keep_for_next_step(m.last_q[Index{r} * m.cols + col], q[r]);
  }
}

template <int kRank>
void run_stage(const LowRankStep& op, CudaStream& stream) {
  const auto run = [&](void (*kernel)(LowRankStep), dim3 threads, const auto& blocks_for) {
    int blocks = 1;
    for (int i = 0; i < op.count; ++i) blocks = std::max(blocks, blocks_for(op.matrices[i]));
    kernel<<<dim3(blocks, op.count), threads, 0, stream.native()>>>(op);
    check_cuda(cudaGetLastError(), "compressing gradients");
  };
  using M = const LowRankMatrix&;
  if (op.stage == LowRankStage::project) {
    run(project_kernel<kRank>, dim3(kWarpThreads, kProjectWarps),
        [](M m) { return ceil_div(m.rows, kProjectWarps * kProjectRows); });
  } else if (op.stage == LowRankStage::factorize) {
    run(orthonormalize_kernel<kRank>, kOrthonormalizeThreads, [](M) { return 1; });
    run(multiply_kernel<kRank>, dim3(kWarpThreads, kMultiplyWarps), [](M m) { return ceil_div(m.cols, kWarpThreads); });
  } else {
    run(reconstruct_kernel<kRank>, kReconstructThreads,
        [](M m) { return reconstruct_strips(m) * ceil_div(m.rows, kReconstructRows); });
  }
}

}  // namespace

void run_on_cuda(const LowRankStep& op, CudaStream& stream) {
  if (op.rank <= 8) return run_stage<8>(op, stream);
  if (op.rank <= 16) return run_stage<16>(op, stream);
  run_stage<kLargestLowRank>(op, stream);
}

}  // namespace lockstep
