// In a turn of the `tiled` kernel a thread owns 8 units of two sequences.
#pragma once

#include "kernels/lstm/fused/tiled/pipeline.cuh"

namespace lockstep::fused::tiled {

constexpr int kOctet = 8;

// The thread's first sequence, or with `second` the other, within a tile.
__device__ inline int member_of(int second) { return warp_id() % kWorkerWarps * 16 + lane_id() / 4 + 8 * second; }

__device__ __forceinline__ float& result_of(Accumulator& sums, int part, int second, int number) {
  return sums.values[16 * part + 4 * (number / 2) + 2 * second + number % 2];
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
  __device__ __forceinline__ static Octet from(const float (&values)[kOctet]) {
    return of([&](int number) { return values[number]; });
  }

  __device__ float operator[](int number) const {
    const float2 pair = F::unpack(pairs[number / 2]);
    return number % 2 == 0 ? pair.x : pair.y;
  }
};

using Fp32 = Format<Precision::fp32>;
using Floats = Octet<Fp32>;

// Where a thread's octet lies in every row of a matrix. Each value is used once, and should not push the weights out of
// L2.
template <class F>
struct OctetColumn {
  Column<typename F::Element> first;
  int distance = 0;  // to the second piece, if there is one
  bool has_second = true;

  __device__ Column<typename F::Element> piece(int i) const { return first.moved(i * distance, i == 0 || has_second); }

  // A row that does not exist gives zeros.
  __device__ Octet<F> load(int row) const {
    Octet<F> octet{};
#pragma unroll
    for (int i = 0; i < Octet<F>::kPieces; ++i) {
      auto& [x, y, z, w] = octet.pieces[i];
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cs.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                   : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                   : "l"(piece(i).address(row)), "r"(static_cast<int>(piece(i).has(row)))
                   : "memory");
    }
    return octet;
  }

  __device__ void store(int row, const Octet<F>& octet) const {
#pragma unroll
    for (int i = 0; i < Octet<F>::kPieces; ++i) {
      const auto& [x, y, z, w] = octet.pieces[i];
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.cs.v4.u32 [%4], {%0, %1, %2, %3}; }" ::"r"(x),
                   "r"(y), "r"(z), "r"(w), "l"(piece(i).address(row)), "r"(static_cast<int>(piece(i).has(row)))
                   : "memory");
    }
  }

  // Of the four sectors that four threads read in 32 bits, each asks for one.
  __device__ void prefetch(int row) const {
    const auto column = piece(lane_id() % 2);
    if (column.has(row)) asm volatile("prefetch.global.L2 [%0];" ::"l"(column.address(row)));
  }
};

// A thread's units in the layer's matrices.
template <class F>
class OwnOctet {
 public:
  __device__ OwnOctet(const Arguments& arguments, int direction)
      : own_{arguments, direction,
             static_cast<int>(blockIdx.x) * kBlockUnits + unit_of(F::kPrecision, lane_id() % 4, 0)},
        sums_(own_.sum_columns<typename F::Element>(arguments.sums)),
        parked_(reinterpret_cast<uint4*>(arguments.parked)) {}

  __device__ int direction() const { return own_.direction; }
  __device__ OctetColumn<F> sums(int sum) const { return in_order<F>(sums_[sum]); }
  __device__ OctetColumn<F> hidden(const void* matrix) const {
    return in_order<F>(own_.column<typename F::Element>(matrix, padded()));
  }
  __device__ OctetColumn<Fp32> bias_part(int sum) const {
    return in_order<Fp32>(own_.sum_columns<float>(own_.arguments.bias_parts)[sum]);
  }

  // Between its turns, a tile's state or its gradient waits in L2 in fp32, while the worker does other tiles.
  __device__ void park(int tile, int second, const Floats& values) const {
#pragma unroll
    for (int i = 0; i < Floats::kPieces; ++i) __stcg(parked(tile, second, i), values.pieces[i]);
  }
  __device__ Floats unpark(int tile, int second) const {
    Floats values;
#pragma unroll
    for (int i = 0; i < Floats::kPieces; ++i) values.pieces[i] = __ldcg(parked(tile, second, i));
    return values;
  }

  // These bring all units of this direction into L2.
  __device__ void prefetch_sums(int row) const {
    const Geometry& geometry = own_.arguments.geometry;
    const auto* const sums = reinterpret_cast<const typename F::Element*>(own_.arguments.sums);
    prefetch_range(sums + Index{row} * geometry.sum_cols() + geometry.first_col(own_.direction, 0),
                   geometry.gates() * padded());
  }
  __device__ void prefetch_units(const void* matrix, int row) const {
    const Index first = (Index{row} * own_.arguments.geometry.directions + own_.direction) * padded();
    prefetch_range(static_cast<const typename F::Element*>(matrix) + first, padded());
  }

  __device__ Floats load_state(const float* states, int slot) const {
    return Floats::of([&](int number) { return own_.load_state(states, slot, unit_of(F::kPrecision, 0, number)); });
  }
  __device__ void store_state(float* states, int slot, const Floats& values) const {
#pragma unroll
    for (int number = 0; states != nullptr && number < kOctet; ++number) {
      own_.store_state(states, slot, unit_of(F::kPrecision, 0, number), values[number]);
    }
  }

 private:
  __device__ int padded() const { return own_.arguments.geometry.padded(); }

  __device__ uint4* parked(int tile, int second, int piece) const {
    const unsigned box = (tile * gridDim.z + blockIdx.z) * gridDim.x + blockIdx.x;
    return parked_ + (box * 2 * Floats::kPieces * kWorkerThreads + threadIdx.x % kWorkerThreads) +
           (second * Floats::kPieces + piece) * kWorkerThreads;
  }

  template <class Stored>
  __device__ OctetColumn<Stored> in_order(Column<typename Stored::Element> first) const {
    constexpr int kDistance = unit_of(F::kPrecision, 0, kOctet / 2);
    return {first, kDistance, own_.unit + kDistance < padded()};
  }

  OwnUnits own_;
  SumColumns<typename F::Element> sums_;
  uint4* parked_;
};

// One of the thread's two sequences.
struct Member {
  const Arguments& arguments;
  int slot;
  int length;

  __device__ Member(const Arguments& all, int tile, int second)
      : arguments(all), slot(tile * kTileSequences + member_of(second)), length(length_of(all, slot)) {}

  __device__ int row(int direction, int step) const { return first_row_of(arguments, direction, length, step) + slot; }
};

}  // namespace lockstep::fused::tiled
