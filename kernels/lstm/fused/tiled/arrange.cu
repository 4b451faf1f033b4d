// W_hh -> [pass][direction][block][piece] x 16 bytes, as the kernel loads it. One launch serves both passes.
#include "kernels/lstm/fused/formats.cuh"
#include "kernels/lstm/fused/tiled/launcher.hpp"

namespace lockstep::fused::tiled {
namespace {

template <class F, Pass ThePass>
__device__ uint4 arranged_piece(Geometry geometry, const typename F::Element* weights, int direction, unsigned piece) {
  constexpr bool kForward = ThePass == Pass::forward;
  const auto word = [&](int number) {
    const WeightPlace at = WeightOrder::place(ThePass, F::kPrecision, gridDim.y, blockIdx.y, piece, number);
    const int row = geometry.weight_row(direction, geometry.recurrent_gate(at.sum), at.unit);
    const int first = row * geometry.hidden + at.source;
    const bool has_first = row >= 0 && at.source < geometry.hidden;
    const bool has_second = has_first && (kForward ? at.source : at.unit) + 1 < geometry.hidden;
    const int second = first + (kForward ? 1 : geometry.hidden);
    if constexpr (F::kNarrow) {
      const auto* const bits = reinterpret_cast<const std::uint16_t*>(weights);
      return __byte_perm(has_first ? __ldg(bits + first) : 0, has_second ? __ldg(bits + second) : 0, 0x5410);
    } else {
      return F::operand({has_first ? __ldg(weights + first) : 0, has_second ? __ldg(weights + second) : 0}, F::kScale,
                        at.plane);
    }
  };
  return {word(0), word(1), word(2), word(3)};
}

// A thread's pieces have much of their arithmetic in common, and their loads are in flight together.
constexpr int kArrangedPieces = 4;

// The grid is (pieces, block, pass and direction).
template <class F>
__global__ void __launch_bounds__(kBlockThreads)
    arrange_kernel(Geometry geometry, const typename F::Element* weights, uint4* __restrict__ arranged) {
  const Index block = blockIdx.z * gridDim.y + blockIdx.y;
  uint4* const own = arranged + block * gridDim.x * kBlockThreads * kArrangedPieces;
  const int first = blockIdx.x * kArrangedPieces * kBlockThreads + threadIdx.x % kBlockThreads;
  if (blockIdx.z < geometry.directions) {
#pragma unroll
    for (int i = 0; i < kArrangedPieces; ++i) {
      const int piece = first + i * kBlockThreads;
      own[piece] = arranged_piece<F, Pass::forward>(geometry, weights, blockIdx.z, piece);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kArrangedPieces; ++i) {
      const int piece = first + i * kBlockThreads;
      own[piece] = arranged_piece<F, Pass::backward>(geometry, weights, blockIdx.z - geometry.directions, piece);
    }
  }
}

}  // namespace

void arrange_weights(Geometry geometry, ConstMatrix weights, std::byte* arranged, CudaStream& stream) {
  const int blocks = blocks_of(geometry);
  const dim3 grid(
      weight_bytes(geometry) / geometry.directions / blocks / sizeof(uint4) / kBlockThreads / kArrangedPieces, blocks,
      2 * geometry.directions);
  with_format(geometry.precision, [&]<class F>(F) {
    arrange_kernel<F><<<grid, kBlockThreads, 0, stream.native()>>>(geometry, weights.at<typename F::Element>(),
                                                                   reinterpret_cast<uint4*>(arranged));
  });
  check_cuda(cudaGetLastError(), "arranging the recurrent weights");
}

}  // namespace lockstep::fused::tiled
