// The forward recurrence. In each turn a block waits for the tile's h, multiplies its 128 rows of W_hh by it, updates
// its 32 x 8 cells, and sends its slice of the new h to every block of the group. Sending comes before all else that
// remains, since the time from one h to the next is the whole cost.
#pragma once

#include "kernels/lstm/fused/block.cuh"

namespace lockstep::fused {

// A tile's h in shared memory is [unit][sequence]: 16 bytes a unit.
constexpr int kUnitBytes = kTileSequences * 2;
LOCKSTEP_HOST_DEVICE inline int h_bytes(Geometry geometry) { return geometry.chunks() * kChunkUnits * kUnitBytes; }

struct ForwardShared {
  uint2 projected[kPrefetchTurns][kThreads];
  int rows[kPrefetchTurns][kThreads];
  float cells[kMaxTiles][kThreads];
  Schedule schedule;
};

// The product leaves a thread two gates of a unit for two sequences. It trades with the lane that has the other two
// gates, so that each ends with all four for one sequence.
constexpr int kPartnerLane = 4;

__device__ inline Quad gather_gates(Quad sums) {
  const bool has_g_and_o = (lane_id() & kPartnerLane) != 0;
  const float first = swap_with_lane(has_g_and_o ? sums[0] : sums[1], kPartnerLane);
  const float second = swap_with_lane(has_g_and_o ? sums[2] : sums[3], kPartnerLane);
  return has_g_and_o ? Quad{first, second, sums[1], sums[3]} : Quad{sums[0], sums[2], first, second};
}

__device__ inline int forward_unit() { return threadIdx.x / kTileSequences; }
__device__ inline int forward_member() { return lane_id() % 4 * 2 + lane_id() / kPartnerLane % 2; }

// h of members 2 (lane % 4) and the next, as bf16. Both partners get the same word.
__device__ inline unsigned pair_up(float h) {
  const float other = swap_with_lane(h, kPartnerLane);
  return (lane_id() & kPartnerLane) != 0 ? pack_pair(other, h) : pack_pair(h, other);
}

template <int Chunks, class Product>
__device__ Quad recurrent_sums(const ResidentWeights<Chunks>& weights, unsigned h, int all_chunks) {
  Quad parts[Chunks];
  Product::template multiply<Pass::forward>(weights.fragments, h, parts);
  Quad sums = parts[0];
#pragma unroll
  for (int chunk = 1; chunk < Chunks; ++chunk) sums = sums + parts[chunk];

  if constexpr (Product::kTakesSpilledWeights && Chunks == kRegisterChunks) {
    for (int chunk = Chunks; chunk < all_chunks; ++chunk) {
      uint4 fragments[1][kChunkFragments];
      Quad part[1];
      weights.load_spilled(chunk, fragments);
      Product::template multiply<Pass::forward>(fragments, h + chunk * kChunkUnits * kUnitBytes, part);
      sums = sums + part[0];
    }
  }
  return gather_gates(sums);
}

template <int Chunks, class Product, class Exchange>
__global__ void __launch_bounds__(kThreads, 1) forward_kernel(const __grid_constant__ RecurrenceArguments arguments) {
  using Layout = SharedLayout<ForwardShared, Exchange>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<ForwardShared*>(memory);
  const Schedule& schedule = shared.schedule;
  const Geometry& geometry = arguments.geometry;
  const int tiles = arguments.wave.tiles_per_group();

  const ResidentWeights<Chunks> weights(arguments,
                                        reinterpret_cast<uint4*>(memory + Layout::weights_offset(geometry, tiles)));
  shared.schedule.fill(arguments);
  for (int tile = 0; tile < tiles; ++tile) shared.cells[tile][threadIdx.x] = 0;
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);  // synchronises the block

  const int direction = direction_of(arguments.wave);
  const int unit = blockIdx.x * kBlockUnits + forward_unit();
  const bool real_unit = unit < geometry.hidden;
  const int state_cols = geometry.directions * geometry.padded();
  const int y_cols = geometry.directions * geometry.hidden;
  uint2* const gates = reinterpret_cast<uint2*>(arguments.gates) + direction * geometry.padded() + unit;
  float* const previous_cells = arguments.previous_cells + direction * geometry.padded() + unit;
  auto* const y = reinterpret_cast<__nv_bfloat16*>(arguments.y) + direction * geometry.hidden + unit;

  Quad bias{};
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    const int row = geometry.pytorch_row(direction, unit, gate);
    if (real_unit) bias[gate] = arguments.input_bias[row] + arguments.recurrent_bias[row];
  }

  Turn ahead{0, 0};
  const auto prefetch_into = [&](int place) {
    const int row = schedule.row(ahead, forward_member(), direction == 1, arguments.index.offsets);
    shared.rows[place][threadIdx.x] = row;
    prefetch(&shared.projected[place][threadIdx.x], gates + Index{max(row, 0)} * state_cols, row >= 0);
    end_prefetches_of_turn();
    ahead = schedule.after<Pass::forward>(ahead);
  };
  for (int place = 0; place < kPrefetchTurns; ++place) prefetch_into(place);

  int place = 0;
  for (Turn turn{0, 0}; schedule.has(turn); turn = schedule.after<Pass::forward>(turn)) {
    wait_for_prefetches<kPrefetchTurns - 1>();
    const int row = shared.rows[place][threadIdx.x];
    const float previous_c = shared.cells[turn.tile][threadIdx.x];
    const bool goes_on = schedule.has({turn.step + 1, turn.tile});
    Quad sums = Quad::unpack(shared.projected[place][threadIdx.x]) + bias;

    if (turn.step > 0) {
      const unsigned h = exchange.receive(turn.tile, turn.step - 1);
      sums = sums + recurrent_sums<Chunks, Product>(weights, h, geometry.chunks());
    }
    const Quad active{fast_sigmoid(sums[0]), fast_sigmoid(sums[1]), fast_tanh(sums[2]), fast_sigmoid(sums[3])};
    const float c = active[1] * previous_c + active[0] * active[2];
    const float h = active[3] * fast_tanh(c);
    if (goes_on) exchange.send(turn.tile, turn.step, h);

    shared.cells[turn.tile][threadIdx.x] = c;
    if (row >= 0) {
      gates[Index{row} * state_cols] = active.pack();
      previous_cells[Index{row} * state_cols] = previous_c;
      if (real_unit) y[Index{row} * y_cols] = __float2bfloat16(h);
    }
    prefetch_into(place);
    place = (place + 1) % kPrefetchTurns;
  }
  wait_for_prefetches<0>();
  exchange.finish();
}

}  // namespace lockstep::fused
