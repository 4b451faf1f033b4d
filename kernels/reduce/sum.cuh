// A sum over the whole grid in two launches: each block leaves its part in the stream's workspace, then one block adds
// the parts. The terms are computed on the way, so a loss and its gradient cost one pass over memory.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

// *total = scale * sum, or *total += scale * sum.
struct SumTarget {
  float* total = nullptr;
  float scale = 1;
  bool accumulate = false;
};

// Block b writes to target.total[b].
template <class Term>
__global__ void __launch_bounds__(kBlockThreads) sum_kernel(Index rows, Index cols, Term term, SumTarget target) {
  float sum = 0;
  for (Index item = Index{blockIdx.x} * kBlockThreads + threadIdx.x; item < rows * cols;
       item += Index{gridDim.x} * kBlockThreads) {
    sum += term(item / cols, item % cols);
  }
  using BlockSum = cub::BlockReduce<float, kBlockThreads>;
  __shared__ typename BlockSum::TempStorage storage;
  sum = BlockSum(storage).Sum(sum);
  if (threadIdx.x == 0) {
    float& total = target.total[blockIdx.x];
    total = target.scale * sum + (target.accumulate ? total : 0.0F);
  }
}

struct StoredPart {
  const float* parts;
  __device__ float operator()(Index /*row*/, Index col) const { return parts[col]; }
};

// Sums term(row, col) over all elements.
template <class Term>
void sum_elements(CudaStream& stream, const char* name, Index rows, Index cols, SumTarget target, Term term) {
  constexpr Index kMostBlocks = 2048;
  const Index blocks = std::clamp<Index>(ceil_div(rows * cols, kBlockThreads), 1, kMostBlocks);
  auto* parts = reinterpret_cast<float*>(stream.workspace().data());
  sum_kernel<<<blocks, kBlockThreads, 0, stream.native()>>>(rows, cols, term, blocks == 1 ? target : SumTarget{parts});
  check_cuda(cudaGetLastError(), name);
  if (blocks == 1) return;
  sum_kernel<<<1, kBlockThreads, 0, stream.native()>>>(1, blocks, StoredPart{parts}, target);
  check_cuda(cudaGetLastError(), name);
}

// Sums term(row, col) for col = 0, 4, 8 and so on.
template <class Term>
void sum_quads(CudaStream& stream, const char* name, Index rows, Index cols, SumTarget target, Term term) {
  sum_elements(stream, name, rows, ceil_div(cols, kQuad), target, AtQuad<Term>{term});
}

__device__ inline float sum_of_squares(Quad quad) {
  return quad[0] * quad[0] + quad[1] * quad[1] + quad[2] * quad[2] + quad[3] * quad[3];
}

}  // namespace lockstep
