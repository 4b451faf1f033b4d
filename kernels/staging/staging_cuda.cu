#include "kernels/runtime/cuda/elementwise.cuh"
#include "kernels/staging/staging.hpp"

namespace lockstep {
namespace {

// The grid is (quads, part).
__global__ void __launch_bounds__(kBlockThreads) convert_several_kernel(ConvertSeveral op) {
  const Convert part = op.parts[blockIdx.y];
  const Index quads = ceil_div(part.to.cols, kQuad);
  const Index threads = Index{gridDim.x} * kBlockThreads;
  for (Index item = Index{blockIdx.x} * kBlockThreads + threadIdx.x; item < part.to.rows * quads; item += threads) {
    const Index row = item / quads;
    const Index col = item % quads * kQuad;
    store_quad(part.to, row, col, load_quad(part.from, row, col));
  }
}

__global__ void __launch_bounds__(kBlockThreads) write_integers_kernel(WriteIntegers op) {
  const int index = blockIdx.x * kBlockThreads + threadIdx.x;
  if (index < op.count) op.to[index] = op.values[index];
}

}  // namespace

void run_on_cuda(const ConvertSeveral& op, CudaStream& stream) {
  constexpr Index kMostBlocks = 512;
  if (op.count == 0) return;
  Index largest = 1;
  for (int part = 0; part < op.count; ++part) largest = std::max(largest, op.parts[part].to.size());
  const dim3 grid(std::min(ceil_div(largest, kQuad * kBlockThreads), kMostBlocks), op.count);
  convert_several_kernel<<<grid, kBlockThreads, 0, stream.native()>>>(op);
  check_cuda(cudaGetLastError(), "converting several matrices");
}

void run_on_cuda(const WriteIntegers& op, CudaStream& stream) {
  write_integers_kernel<<<ceil_div(op.count, kBlockThreads), kBlockThreads, 0, stream.native()>>>(op);
  check_cuda(cudaGetLastError(), "writing integers");
}

}  // namespace lockstep
