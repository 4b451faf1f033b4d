// In a turn of the `tiled` kernel a thread owns 8 neighbouring units of two sequences.
#pragma once

#include "kernels/lstm/fused/tiled/pipeline.cuh"

namespace lockstep::fused::tiled {

constexpr int kOctet = 8;

// The thread's first sequence, or with `second` the other, within a tile.
__device__ inline int member_of(int second) { return warp_id() % kWorkerWarps * 16 + lane_id() / 4 + 8 * second; }

__device__ inline OwnUnits own_units(const Arguments& arguments, int direction) {
  return {arguments, direction, static_cast<int>(blockIdx.x) * kBlockUnits + lane_id() % 4 * kOctet};
}

__device__ __forceinline__ float& result_of(Accumulator& sums, int part, int second, int unit) {
  return sums.values[16 * part + 4 * (unit / 2) + 2 * second + unit % 2];
}

// Eight elements as they lie in memory.
template <class F>
struct Octet {
  static constexpr int kPieces = kOctet * sizeof(typename F::Element) / sizeof(uint4);
  union {
    uint4 pieces[kPieces];
    typename F::Pair pairs[kOctet / 2];
  };

  template <class ValueOf>
  __device__ __forceinline__ static Octet of(const ValueOf& value_of) {
    Octet octet;
#pragma unroll
    for (int i = 0; i < kOctet / 2; ++i) octet.pairs[i] = F::pack({value_of(2 * i), value_of(2 * i + 1)});
    return octet;
  }

  __device__ float operator[](int unit) const {
    const float2 pair = F::unpack(pairs[unit / 2]);
    return unit % 2 == 0 ? pair.x : pair.y;
  }

  // A row that does not exist gives zeros. Each value is used once, and should not push the weights out of L2.
  __device__ static Octet load(const Column<typename F::Element>& column, int row) {
    Octet octet{};
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      auto& [x, y, z, w] = octet.pieces[i];
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                   : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                   : "l"(column.address(row) + i * sizeof(uint4)), "r"(static_cast<int>(column.has(row)))
                   : "memory");
    }
    return octet;
  }
  __device__ void store(const Column<typename F::Element>& column, int row) const {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const auto& [x, y, z, w] = pieces[i];
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.cs.v4.u32 [%4], {%0, %1, %2, %3}; }" ::"r"(x),
                   "r"(y), "r"(z), "r"(w), "l"(column.address(row) + i * sizeof(uint4)),
                   "r"(static_cast<int>(column.has(row)))
                   : "memory");
    }
  }
};

template <class Element>
__device__ void prefetch_to_l2(const Column<Element>& column, int row) {
  if (column.has(row)) asm volatile("prefetch.global.L2 [%0];" ::"l"(column.address(row)));
}

using Floats = Octet<Format<Precision::fp32>>;

// One of the thread's two sequences.
struct Member {
  int slot;
  int length;

  __device__ Member(const Arguments& arguments, int tile, int second)
      : slot(tile * kTileSequences + member_of(second)), length(length_of(arguments, slot)) {}

  __device__ int row(const OwnUnits& own, int step) const {
    return first_row_of(own.arguments, own.direction, length, step) + slot;
  }
};

}  // namespace lockstep::fused::tiled
