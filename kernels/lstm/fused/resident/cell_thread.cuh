// What a cell thread works on. In each tile it owns two neighbouring units of one sequence.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/resident/block.cuh"

namespace lockstep::fused::resident {

// Half a warp has all of the block's units for one member.
constexpr int kBlockPairs = kBlockUnits / 2;
__device__ inline int cell_member() { return cell_thread() / kBlockPairs; }
__device__ inline int cell_pair() { return threadIdx.x % kBlockPairs; }

__device__ inline OwnUnits own_units(const Arguments& arguments) {
  return {arguments, direction_of(arguments), static_cast<int>(blockIdx.x) * kBlockUnits + 2 * cell_pair()};
}

// The four values of each of this thread's two units.
template <class B>
__device__ void unpack_sums(const typename B::Pair (&pairs)[kSums][kCellThreads], Quad (&values)[2]) {
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum) {
    const float2 pair = B::unpack(pairs[sum][cell_thread()]);
    values[0][sum] = pair.x;
    values[1][sum] = pair.y;
  }
}

template <class B>
__device__ void pack_sums(const Quad (&values)[2], typename B::Pair (&pairs)[kSums]) {
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum) pairs[sum] = B::pack({values[0][sum], values[1][sum]});
}

// What a thread carries for a tile from step to step, or in backward the gradients of that.
struct alignas(16) Carried {
  float state[2];
  float hidden[2];
};

__device__ inline Carried load_entering(const Arguments& arguments, int tile) {
  const OwnUnits own = own_units(arguments);
  const int slot = slot_of(arguments, tile, cell_member());
  const auto [hidden, state] = arguments.entering;
  return {{own.load_state(state, slot, 0), own.load_state(state, slot, 1)},
          {own.load_state(hidden, slot, 0), own.load_state(hidden, slot, 1)}};
}

__device__ inline void store_leaving(const Arguments& arguments, int tile, const Carried& carried) {
  const OwnUnits own = own_units(arguments);
  const int slot = slot_of(arguments, tile, cell_member());
#pragma unroll
  for (int unit = 0; unit < 2; ++unit) {
    own.store_state(arguments.leaving.own, slot, unit, carried.state[unit]);
    own.store_state(arguments.leaving.hidden, slot, unit, carried.hidden[unit]);
  }
}

}  // namespace lockstep::fused::resident
