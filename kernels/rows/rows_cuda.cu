#include "kernels/rows/rows.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

// A thread has several quads in flight, since a load from another GPU takes microseconds.
constexpr int kQuadsAThread = 4;

__global__ void __launch_bounds__(kBlockThreads) add_rows_kernel(AddRows op) {
  const Index first = (Index{blockIdx.x} * kQuadsAThread * kBlockThreads + threadIdx.x) * kQuad;
  Quad sums[kQuadsAThread]{};
  for (int index = 0; index < op.count; ++index) {
    Quad loaded[kQuadsAThread];
#pragma unroll
    for (int i = 0; i < kQuadsAThread; ++i) loaded[i] = load_quad(op.row(index), 0, first + i * kBlockThreads * kQuad);
#pragma unroll
    for (int i = 0; i < kQuadsAThread; ++i) sums[i] = sums[i] + loaded[i];
  }
#pragma unroll
  for (int i = 0; i < kQuadsAThread; ++i) store_quad(op.sum, 0, first + i * kBlockThreads * kQuad, sums[i]);
}

__global__ void __launch_bounds__(kBlockThreads) copy_segments_kernel(CopySegments op) {
  const Segment segment = op.segments[blockIdx.y];
  for (Index i = Index{blockIdx.x} * kBlockThreads + threadIdx.x; i < segment.count; i += gridDim.x * kBlockThreads) {
    segment.to[i] = segment.from[i];
  }
}

}  // namespace

void run_on_cuda(const AddRows& op, CudaStream& stream) {
  if (op.sum.cols == 0) return;
  const Index blocks = ceil_div(op.sum.cols, kQuadsAThread * kBlockThreads * kQuad);
  add_rows_kernel<<<blocks, kBlockThreads, 0, stream.native()>>>(op);
  check_cuda(cudaGetLastError(), "adding rows");
}

void run_on_cuda(const CopySegments& op, CudaStream& stream) {
  constexpr Index kMostBlocks = 256;
  Index longest = 1;
  for (int i = 0; i < op.count; ++i) longest = std::max(longest, op.segments[i].count);
  const dim3 grid(std::min(ceil_div(longest, kQuad * kBlockThreads), kMostBlocks), op.count);
  copy_segments_kernel<<<grid, kBlockThreads, 0, stream.native()>>>(op);
  check_cuda(cudaGetLastError(), "copying segments");
}

}  // namespace lockstep
