// What a cell thread works on. In each tile it owns two neighbouring units of one sequence.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/resident/handover.cuh"
#include "kernels/lstm/fused/resident/weights.cuh"

namespace lockstep::fused::resident {

// Half a warp has all of the block's units for one member.
constexpr int kBlockPairs = kBlockUnits / 2;
__device__ inline int cell_member() { return cell_thread() / kBlockPairs; }
__device__ inline int cell_pair() { return threadIdx.x % kBlockPairs; }

__device__ inline OwnUnits own_units(const Arguments& arguments) {
  return {arguments, direction_of(arguments), static_cast<int>(blockIdx.x) * kBlockUnits + 2 * cell_pair()};
}

// What a thread carries for a tile from step to step, or in backward the gradients of that. Another team may have
// had the tile's last turn, so this is written before a turn passes the tile on, and read after it has come back.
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

// Sends each team to its loop. Every warp starts with the same registers, of which the product warps need the most.
template <class B, Pass ThePass, class Shared, class Exchange, class Products, class Cells>
__device__ __forceinline__ void run_block(const Arguments& arguments, const Products& products, const Cells& cells) {
  using Layout = SharedLayout<B, Shared, Exchange>;
  extern __shared__ __align__(128) std::byte all_shared[];
  std::byte* const memory = kept_in_shared(all_shared);
  auto& shared = *reinterpret_cast<Shared*>(memory);
  for (int tile = threadIdx.x / kCellThreads; tile < kMaxTiles; tile += B::kThreads / kCellThreads) {
    shared.carried[tile][cell_thread()] = load_entering(arguments, tile);
  }
  Shared::Handover::prepare(shared.barriers);
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);
  __syncthreads();
  const int cell_team = uniform_warp_id() / kCellWarps - kProductThreads / kCellThreads;
  if (cell_team < 0) {
    raise_registers<B::kProductRegisters>();
    products(Weights<B, ThePass>(arguments, memory + Layout::weights_offset(arguments.geometry)), shared, exchange);
  } else {
    lower_registers<B::kCellRegisters>();
    cells(B::kCellTeams == 1 ? 0 : cell_team, shared, exchange);
  }
  exchange.finish();
}

}  // namespace lockstep::fused::resident
