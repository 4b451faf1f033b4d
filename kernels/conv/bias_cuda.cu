#include <bit>

#include "kernels/conv/kernels_cuda.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

// This sums the bias's gradient in the pass that applies the ReLU's. A block is only as wide as a pixel, so a warp
// takes several pixels, and they are neighbours in memory. Each block leaves one row of `parts`.
__global__ void __launch_bounds__(kBlockThreads) bias_relu_backward_kernel(BiasReluBackward op, Matrix parts) {
  const Index col = (blockIdx.y * blockDim.x + threadIdx.x) * kQuad;
  Quad sum{};
  for (Index row = blockIdx.x * blockDim.y + threadIdx.y; row < op.dy.rows; row += gridDim.x * blockDim.y) {
    Quad gradient = load_quad(op.dy, row, col);
    if (op.y.present()) {
      const Quad y = load_quad(op.y, row, col);
      for (int i = 0; i < kQuad; ++i) gradient[i] = y[i] > 0 ? gradient[i] : 0;
      store_quad(op.dz, row, col, gradient);
    }
    sum = sum + gradient;
  }

  __shared__ Quad sums[kBlockThreads];
  Quad* own = sums + threadIdx.y * blockDim.x + threadIdx.x;
  *own = sum;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y < half) *own = *own + own[half * blockDim.x];
  }
  if (threadIdx.y == 0) store_quad(parts, blockIdx.x, col, *own);
}

}  // namespace

void run_on_cuda(const BiasReluBackward& op, CudaStream& stream) {
  constexpr Index kBlocksAMultiprocessor = 8;
  const auto quads = static_cast<unsigned>(ceil_div(op.dy.cols, kQuad));
  const unsigned across = std::min<unsigned>(std::bit_ceil(quads), kWarpThreads);
  const dim3 block(across, kBlockThreads / across);
  const unsigned strips = ceil_div(quads, across);
  const Index wanted = ceil_div(kBlocksAMultiprocessor * stream.device().multiprocessors, strips);
  const dim3 grid(std::min(wanted, ceil_div(op.dy.rows, block.y)), strips);

  // ColumnSum takes the first half of the workspace.
  const std::span<std::byte> workspace = stream.workspace();
  const Matrix parts = Carver(workspace.last(workspace.size() / 2)).matrix(DType::f32, grid.x, op.dy.cols);
  bias_relu_backward_kernel<<<grid, block, 0, stream.native()>>>(op, parts);
  check_cuda(cudaGetLastError(), "a ReLU's and a bias's backward");
  launch(ColumnSum{parts, op.d_bias, op.accumulate}, stream);
}

void conv::transpose_rows(ConstMatrix from, Index groups, Matrix to, bool accumulate, CudaStream& stream) {
  const Index size = from.cols / groups;
  for_each_element(stream, "reordering weights", to.rows, to.cols, [=] __device__(Index row, Index col) {
    const float value = load(from, row, col % groups * size + col / groups);
    store(to, row, col, accumulate ? value + load(to, row, col) : value);
  });
}

void conv::add_bias(ConstMatrix sums, const ConvForward& op, CudaStream& stream) {
  for_each_quad(stream, "adding a bias", sums.rows, sums.cols,
                [sums, bias = op.bias, y = op.y, relu = op.shape.relu] __device__(Index row, Index col) {
                  Quad values = load_quad(sums, row, col) + load_quad(bias, 0, col);
                  for (float& value : values.values) value = relu && value < 0 ? 0 : value;
                  store_quad(y, row, col, values);
                });
}

}  // namespace lockstep
