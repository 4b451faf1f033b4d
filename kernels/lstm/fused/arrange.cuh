// W_hh -> [pass][direction][block][piece] x 16 bytes, as a recurrence loads it. One launch serves both passes.
#pragma once

#include "kernels/lstm/fused/formats.cuh"

namespace lockstep::fused {

// The grid is (pieces, block, pass and direction). `Order` says which weights each word of a piece holds.
template <class F, class Order>
__global__ void __launch_bounds__(kBlockThreads)
    arrange_kernel(Geometry geometry, const typename F::Element* __restrict__ weights, uint4* arranged) {
  const bool forward = blockIdx.z < geometry.directions;
  const int direction = blockIdx.z - (forward ? 0 : geometry.directions);
  const int piece = blockIdx.x * kBlockThreads + threadIdx.x;
  const auto word = [&](int number) {
    const WeightPlace at =
        Order::place(forward ? Pass::forward : Pass::backward, F::kPrecision, gridDim.y, blockIdx.y, piece, number);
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

// `bytes` is for one pass.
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

}  // namespace lockstep::fused
