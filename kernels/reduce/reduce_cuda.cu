#include <bit>

#include "kernels/reduce/reduce.hpp"
#include "kernels/reduce/sum.cuh"
#include "kernels/runtime/carver.hpp"

namespace lockstep {
namespace {

constexpr int kWarps = 16;
constexpr int kStripCols = kWarpThreads * kQuad;

// A block sums a strip of 128 columns over every gridDim.y-th group of rows, into row blockIdx.y of op.sums. A row
// takes `lanes` threads, so in a narrow matrix a warp takes several rows.
__global__ void __launch_bounds__(kWarps* kWarpThreads) column_sum_kernel(ColumnSum op, int lanes) {
  const Index col = Index{blockIdx.x} * kStripCols + threadIdx.x % lanes * kQuad;
  const int warp_rows = kWarpThreads / lanes;
  const Index first = (blockIdx.y * kWarps + threadIdx.y) * warp_rows + threadIdx.x / lanes;
  Quad sum{};
#pragma unroll 4
  for (Index row = first; row < op.values.rows; row += gridDim.y * kWarps * warp_rows) {
    sum = sum + load_quad(op.values, row, col);
  }
  sum = sum_over_warps<kWarps>(sum);
  if (threadIdx.y != 0) return;
  for (int distance = lanes; distance < kWarpThreads; distance *= 2) {
    for (float& value : sum.values) value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  if (threadIdx.x >= lanes) return;
  store_quad(op.sums, blockIdx.y, col, op.accumulate ? sum + load_quad(op.sums, blockIdx.y, col) : sum);
}

void sum_into_rows(const ColumnSum& op, CudaStream& stream) {
  const dim3 grid(ceil_div(op.values.cols, kStripCols), op.sums.rows);
  const auto quads = static_cast<unsigned>(std::min<Index>(ceil_div(op.values.cols, kQuad), kWarpThreads));
  column_sum_kernel<<<grid, dim3(kWarpThreads, kWarps), 0, stream.native()>>>(op,
                                                                              static_cast<int>(std::bit_ceil(quads)));
  check_cuda(cudaGetLastError(), "summing columns");
}

}  // namespace

void run_on_cuda(const ColumnSum& op, CudaStream& stream) {
  // A tall matrix has too few strips to fill the GPU, so its rows are split too, and the parts summed after.
  constexpr Index kBlocksWanted = 512;
  constexpr Index kLeastRowsAPart = 8 * kWarps;
  const Index parts = std::min(kBlocksWanted / ceil_div(op.values.cols, kStripCols), op.values.rows / kLeastRowsAPart);
  if (parts < 2) return sum_into_rows(op, stream);
  const Matrix partial = Carver(stream.workspace()).matrix(DType::f32, parts, op.values.cols);
  sum_into_rows({.values = op.values, .sums = partial}, stream);
  sum_into_rows({.values = partial, .sums = op.sums, .accumulate = op.accumulate}, stream);
}

void run_on_cuda(const SumOfSquares& op, CudaStream& stream) {
  sum_quads(stream, "summing squares", 1, op.values.cols, {.total = op.total},
            [op] __device__(Index row, Index col) { return sum_of_squares(load_quad(op.values, row, col)); });
}

}  // namespace lockstep
