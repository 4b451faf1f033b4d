#include "kernels/lstm/fused/padding.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {
namespace {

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

}  // namespace lockstep::fused
