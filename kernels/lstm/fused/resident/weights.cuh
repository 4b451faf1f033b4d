// A product thread's share of the block's W_hh: the first chunks in registers, any others in shared memory. It is read
// straight from the layer's padded rows, so no launch has to rearrange it first.
#pragma once

#include "kernels/lstm/fused/resident/block.cuh"

namespace lockstep::fused::resident {

template <class B, Pass ThePass>
class WeightReader {
  using Element = typename B::Element;
  using Pair = typename B::Pair;

 public:
  __device__ explicit WeightReader(const Arguments& arguments)
      : weights_(reinterpret_cast<const Element*>(arguments.weights)), units_(arguments.geometry.padded()) {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      const int gate = arguments.geometry.recurrent_gate(sum);
      first_rows_[sum] = (direction_of(arguments) * arguments.geometry.gates() + gate) * units_ + first_.unit;
      rows_left_[sum] = gate < 0 ? 0 : units_ - first_.unit;
    }
  }

  // Writes the fragments of each plane. Only a layer's last span may have sources past its units.
  __device__ __forceinline__ void read_span(int span, bool may_be_last, uint4* fragments) const {
    constexpr int kFragments = B::kPlanes * kChunkFragments;
    if constexpr (ThePass == Pass::forward) {
#pragma unroll
      for (int first = 0; first < kFragments; first += 4) read_rows(span, may_be_last, first, fragments + first);
    } else {
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        const uint2 low = read_square(find(span, may_be_last, i, 0), i % B::kPlanes);
        const uint2 high = read_square(find(span, may_be_last, i, 2), i % B::kPlanes);
        fragments[i] = {low.x, low.y, high.x, high.y};
      }
    }
  }

 private:
  // A weight that the layer lacks is read from another place and masked, as a branch would hold up the later loads.
  struct Found {
    const Element* first;
    unsigned mask;
  };

  // The first thread's weights lie as far apart as any thread's, and those distances are constants.
  __device__ __forceinline__ Found find(int span, bool may_be_last, int fragment, int word, int further = 0) const {
    const WeightPlace by = WeightOrder::place(ThePass, B::kPrecision, 0, fragment, 0, word);
    const int skipped = span * kSpanUnits + by.source + further;
    const bool has_row = by.unit < rows_left_[by.sum];
    const bool has_source = !may_be_last || first_.source + skipped < units_;
    const unsigned row = has_row ? first_rows_[by.sum] + by.unit : 0;
    const Element* const first = weights_ + (row * units_ + first_.source);
    return {first + (has_source ? skipped : -first_.source), (has_row ? ~0U : 0) & (has_source ? ~0U : 0)};
  }

  // Four fragments have the same run of sources from each of a unit's four rows.
  __device__ __forceinline__ void read_rows(int span, bool may_be_last, int first, uint4* fragments) const {
    constexpr int kPiecePairs = sizeof(uint4) / sizeof(Pair);
    unsigned words[kSums][4];
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
#pragma unroll
      for (int pair = 0; pair < 4 / B::kPlanes; pair += kPiecePairs) {
        const Found found = find(span, may_be_last, first + sum / 2, sum % 2, 2 * pair);
        const union {
          uint4 piece;
          Pair pairs[kPiecePairs];
        } run{__ldg(reinterpret_cast<const uint4*>(found.first))};
#pragma unroll
        for (int i = 0; i < kPiecePairs * B::kPlanes; ++i) {
          words[sum][pair + i] = as_operand(run.pairs[i % kPiecePairs], i / kPiecePairs) & found.mask;
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const unsigned* const upper = words[i % 2 * 2] + i / 2 * 2;
      const unsigned* const lower = words[i % 2 * 2 + 1] + i / 2 * 2;
      fragments[i] = {upper[0], lower[0], upper[1], lower[1]};
    }
  }

  // Two words of a transposed fragment are two units by two sources.
  __device__ __forceinline__ uint2 read_square(Found found, int plane) const {
    const unsigned unit = as_operand(__ldg(reinterpret_cast<const Pair*>(found.first)), plane);
    const unsigned next_unit = as_operand(__ldg(reinterpret_cast<const Pair*>(found.first + units_)), plane);
    return {__byte_perm(unit, next_unit, 0x5410) & found.mask, __byte_perm(unit, next_unit, 0x7632) & found.mask};
  }

  __device__ __forceinline__ static unsigned as_operand(Pair pair, int plane) {
    if constexpr (B::kNarrow) {
      return pair;
    } else {
      return B::operand(B::unpack(pair), B::kScale, plane);
    }
  }

  const Element* weights_;
  int units_;
  WeightPlace first_ = WeightOrder::place(ThePass, B::kPrecision, blockIdx.x, 0, threadIdx.x, 0);
  int first_rows_[kSums];
  int rows_left_[kSums];
};

template <class B, Pass ThePass>
class Weights {
  static constexpr int kSpanFragments = B::kPlanes * kChunkFragments;
  static constexpr int kHeld = B::kHeldSpans * kSpanFragments;

 public:
  __device__ Weights(const Arguments& arguments, std::byte* memory)
      : shared_(reinterpret_cast<uint4*>(memory) + threadIdx.x) {
    const WeightReader<B, ThePass> reader(arguments);
#pragma unroll 1
    for (int span = B::kHeldSpans; B::kSpills && span < spans_of(arguments.geometry); ++span) {
      uint4 fragments[kSpanFragments];
      reader.read_span(span, /*may_be_last=*/true, fragments);
#pragma unroll
      for (int i = 0; i < kSpanFragments; ++i)
        shared_[(span * kSpanFragments + i - kHeld) * kProductThreads] = fragments[i];
    }
#pragma unroll
    for (int span = 0; span < B::kHeldSpans; ++span) {
      reader.read_span(span, !B::kSpills && span + 1 == B::kHeldSpans, held_ + span * kSpanFragments);
    }
  }

  __device__ const uint4* held(int fragment) const { return held_ + fragment; }
  __device__ const uint4* spilled(int fragment) const { return shared_ + (fragment - kHeld) * kProductThreads; }

 private:
  uint4 held_[kHeld];
  uint4* shared_;
};

}  // namespace lockstep::fused::resident
