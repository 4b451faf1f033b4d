#include "kernels/lstm/fused/rearrange.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {

void interleave_gates(Geometry geometry, ConstMatrix weights, Matrix interleaved, CudaStream& stream) {
  for_each_quad(stream, "interleaving gates", interleaved.rows, interleaved.cols, [=] __device__(Index row, Index col) {
    const int source = geometry.pytorch_row(static_cast<int>(row));
    store_quad(interleaved, row, col, source < 0 ? Quad{} : load_quad(weights, source, col));
  });
}

std::size_t fragment_bytes(Geometry geometry) {
  return std::size_t{kChunkBytes} * geometry.directions * geometry.blocks() * geometry.chunks();
}

namespace {

// The grid is (chunk and fragment, block, direction), and each thread writes the registers of its counterpart in the
// recurrence.
__global__ void __launch_bounds__(kProductThreads)
    arrange_kernel(Geometry geometry, Pass pass, const std::uint16_t* __restrict__ weights, uint4* fragments) {
  const int lane = threadIdx.x % kWarpThreads;
  const auto weight = [&](int row, int col) -> unsigned {
    const WeightPlace at = weight_in_fragment(pass, blockIdx.y, blockIdx.x / kChunkFragments,
                                              blockIdx.x % kChunkFragments, threadIdx.x / kWarpThreads, row, col);
    const Index gate_row = geometry.pytorch_row(blockIdx.z, at.unit, at.gate);
    return gate_row >= 0 && at.source < geometry.hidden ? weights[gate_row * geometry.hidden + at.source] : 0;
  };
  const auto pair = [&](int row, int col) { return weight(row, col) | weight(row, col + 1) << 16; };

  // The layout of mma.m16n8k16's A operand.
  const int row = lane / 4;
  const int col = lane % 4 * 2;
  const Index fragment = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  fragments[fragment * kProductThreads + threadIdx.x] = {pair(row, col), pair(row + 8, col), pair(row, col + 8),
                                                         pair(row + 8, col + 8)};
}

// One block takes each row of the interleaved gradients.
__global__ void __launch_bounds__(kBlockThreads)
    restore_kernel(Geometry geometry, InterleavedGradients from, LstmTensors<Matrix> to, bool accumulate) {
  const int target = geometry.pytorch_row(blockIdx.x);
  if (target < 0) return;
  const auto restore_row = [&](ConstMatrix interleaved, Matrix gradient) {
    for (Index col = threadIdx.x * kQuad; col < gradient.cols; col += blockDim.x * kQuad) {
      const Quad values = load_quad(interleaved, blockIdx.x, col);
      store_quad(gradient, target, col, accumulate ? values + load_quad(gradient, target, col) : values);
    }
  };
  restore_row(from.input, to.input);
  restore_row(from.recurrent, to.recurrent);

  if (threadIdx.x > 0) return;
  float sum = 0;
  for (Index part = 0; part < from.bias_parts.rows; ++part) sum += *from.bias_parts.at<float>(part, blockIdx.x);
  for (float* bias : {to.input_bias.at<float>(0, target), to.recurrent_bias.at<float>(0, target)}) {
    *bias = accumulate ? *bias + sum : sum;
  }
}

}  // namespace

void arrange_fragments(Geometry geometry, Pass pass, ConstMatrix weights, std::byte* fragments, CudaStream& stream) {
  const dim3 grid(geometry.chunks() * kChunkFragments, geometry.blocks(), geometry.directions);
  arrange_kernel<<<grid, kProductThreads, 0, stream.native()>>>(geometry, pass, weights.at<std::uint16_t>(),
                                                                reinterpret_cast<uint4*>(fragments));
  check_cuda(cudaGetLastError(), "arranging the recurrent weights");
}

void restore_gradients(Geometry geometry, const InterleavedGradients& from, const LstmTensors<Matrix>& to,
                       bool accumulate, CudaStream& stream) {
  constexpr int kRowThreads = 128;
  restore_kernel<<<geometry.gate_cols(), kRowThreads, 0, stream.native()>>>(geometry, from, to, accumulate);
  check_cuda(cudaGetLastError(), "restoring the order of the gradients");
}

}  // namespace lockstep::fused
