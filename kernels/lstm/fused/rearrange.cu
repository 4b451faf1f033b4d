#include "kernels/lstm/fused/formats.cuh"
#include "kernels/lstm/fused/rearrange.hpp"
#include "kernels/lstm/fused/resident/plan.hpp"
#include "kernels/lstm/fused/tiled/plan.hpp"

namespace lockstep::fused {
namespace {

// The grid is (pieces, block, pass and direction). `Order` says which weights each word of a piece holds.
template <class F, class Order>
__global__ void __launch_bounds__(kBlockThreads)
    arrange_kernel(Geometry geometry, const typename F::Element* __restrict__ weights, uint4* arranged) {
  const bool forward = blockIdx.z < geometry.directions;
  const int direction = blockIdx.z - (forward ? 0 : geometry.directions);
  const int piece = blockIdx.x * kBlockThreads + threadIdx.x;
  const auto word = [&](int number) {
    const WeightPlace at =
        Order::place(forward ? Pass::forward : Pass::backward, F::kPlanes, gridDim.y, blockIdx.y, piece, number);
    const int row = geometry.weight_row(direction, geometry.recurrent_gate(at.sum), at.unit);
    const auto* const first = weights + Index{row} * geometry.hidden + at.source;
    const bool has_first = row >= 0 && at.source < geometry.hidden;
    const bool has_second = has_first && (forward ? at.source : at.unit) + 1 < geometry.hidden;
    const float2 pair{has_first ? static_cast<float>(*first) : 0,
                      has_second ? static_cast<float>(first[forward ? 1 : geometry.hidden]) : 0};
    return F::operand(pair, F::kScale, at.plane);
  };
  const Index block = blockIdx.z * gridDim.y + blockIdx.y;
  arranged[block * gridDim.x * kBlockThreads + piece] = {word(0), word(1), word(2), word(3)};
}

template <class Order>
void arrange(Geometry geometry, int blocks, std::size_t bytes, ConstMatrix weights, std::byte* arranged,
             CudaStream& stream) {
  const dim3 grid(bytes / geometry.directions / blocks / sizeof(uint4) / kBlockThreads, blocks,
                  2 * geometry.directions);
  with_format(geometry.precision, [&]<class F>(F) {
    arrange_kernel<F, Order><<<grid, kBlockThreads, 0, stream.native()>>>(geometry, weights.at<typename F::Element>(),
                                                                          reinterpret_cast<uint4*>(arranged));
  });
  check_cuda(cudaGetLastError(), "arranging the recurrent weights");
}

constexpr int kBiasWarps = 16;

// The grid is (quads of units, sum, direction).
__global__ void __launch_bounds__(kWarpThreads* kBiasWarps)
    bias_kernel(Geometry geometry, ConstMatrix parts, float* input_bias, float* recurrent_bias, bool accumulate) {
  const int unit = (blockIdx.x * kWarpThreads + threadIdx.x) * kQuad;
  Quad total{};
#pragma unroll 4
  for (Index part = threadIdx.y; unit < geometry.padded() && part < parts.rows; part += kBiasWarps) {
    const float4 values =
        *reinterpret_cast<const float4*>(parts.at<float>(part, geometry.first_col(blockIdx.z, blockIdx.y) + unit));
    total = total + Quad{values.x, values.y, values.z, values.w};
  }
  total = sum_over_warps<kBiasWarps>(total);
  if (threadIdx.y > 0) return;
  const auto write = [&](float* bias, int gate) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const int row = geometry.weight_row(blockIdx.z, gate, unit + i);
      if (row >= 0) bias[row] = accumulate ? bias[row] + total[i] : total[i];
    }
  };
  write(input_bias, geometry.input_gate(blockIdx.y));
  write(recurrent_bias, geometry.recurrent_gate(blockIdx.y));
}

}  // namespace

void pad_weights(Geometry geometry, ConstMatrix weights, Matrix padded, CudaStream& stream) {
  for_each_quad(stream, "padding weights", padded.rows, padded.cols, [=] __device__(Index row, Index col) {
    const Index unit = row % geometry.padded();
    const Index source = row / geometry.padded() * geometry.hidden + unit;
    store_quad(padded, row, col, unit < geometry.hidden ? load_quad(weights, source, col) : Quad{});
  });
}

void unpad_gradient(Geometry geometry, ConstMatrix padded, Matrix gradient, bool accumulate, CudaStream& stream) {
  for_each_quad(stream, "unpadding a gradient", gradient.rows, gradient.cols, [=] __device__(Index row, Index col) {
    const Quad values = load_quad(padded, row / geometry.hidden * geometry.padded() + row % geometry.hidden, col);
    store_quad(gradient, row, col, accumulate ? values + load_quad(gradient, row, col) : values);
  });
}

void sum_bias_parts(Geometry geometry, ConstMatrix parts, const LstmTensors<Matrix>& gradients, bool accumulate,
                    CudaStream& stream) {
  const dim3 grid(ceil_div(geometry.padded(), kWarpThreads * kQuad), kSums, geometry.directions);
  bias_kernel<<<grid, dim3(kWarpThreads, kBiasWarps), 0, stream.native()>>>(
      geometry, parts, gradients.input_bias.at<float>(), gradients.recurrent_bias.at<float>(), accumulate);
  check_cuda(cudaGetLastError(), "summing the biases' gradients");
}

void arrange_for_resident(Geometry geometry, ConstMatrix weights, std::byte* arranged, CudaStream& stream) {
  arrange<resident::WeightOrder>(geometry, resident::blocks_of(geometry), resident::weight_bytes(geometry), weights,
                                 arranged, stream);
}

void arrange_for_tiled(Geometry geometry, ConstMatrix weights, std::byte* arranged, CudaStream& stream) {
  arrange<tiled::WeightOrder>(geometry, tiled::blocks_of(geometry), tiled::weight_bytes(geometry), weights, arranged,
                              stream);
}

}  // namespace lockstep::fused
