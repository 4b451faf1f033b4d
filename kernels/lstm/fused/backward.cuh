// The backward recurrence. A block keeps the units it had in forward, so it has their 128 gate gradients and the
// matching rows of W_hh. Their product is a partial dh for *all* units, and each block needs the sum over the group
// for its own 32: a reduce-scatter. In bf16 that moves as many bytes as forward does, where gathering the gate
// gradients would move four times as many. The partials are summed in fp32 and in a fixed order.
#pragma once

#include "kernels/lstm/cell_math.cuh"
#include "kernels/lstm/fused/block.cuh"

namespace lockstep::fused {

struct BackwardShared {
  uint2 d_gates[2][kThreads];  // the product's B operand: [unit / 2][sequence][unit % 2][gate]
  uint2 gates[kPrefetchTurns][kThreads];
  float previous_cells[kPrefetchTurns][kThreads];
  unsigned dy[kPrefetchTurns][kThreads];
  int rows[kPrefetchTurns][kThreads];
  float d_cells[kMaxTiles][kThreads];
  Schedule schedule;
};

// What one block sends another in a turn is 64 pieces. A piece is four bf16 values: two units by two sequences.
constexpr int kPieces = 64;
constexpr int kSourceLanes = 4;

// A warp's cells are eight pieces. Four lanes share each piece, and each of them sums a quarter of the senders.
__device__ inline int piece_to_sum() { return warp_id() * 8 + lane_id() % 8; }
__device__ inline int first_source() { return lane_id() / 8; }

// Completes those sums so that each of the four lanes ends with one of the piece's four values.
__device__ inline float scatter_sums(Quad sums) {
  const bool second_unit = (lane_id() & 16) != 0;
  const bool second_member = (lane_id() & 8) != 0;
  const float first = (second_unit ? sums[2] : sums[0]) + swap_with_lane(second_unit ? sums[0] : sums[2], 16);
  const float second = (second_unit ? sums[3] : sums[1]) + swap_with_lane(second_unit ? sums[1] : sums[3], 16);
  return (second_member ? second : first) + swap_with_lane(second_member ? first : second, 8);
}

__device__ inline int backward_unit() { return warp_id() * 4 + lane_id() / 4 % 2 * 2 + lane_id() / 16; }
__device__ inline int backward_member() { return lane_id() % 4 * 2 + lane_id() / 8 % 2; }

template <int Chunks, class Product, class Exchange>
__device__ void send_partials(const ResidentWeights<Chunks>& weights, unsigned d_gates, Geometry geometry,
                              Exchange& exchange, int tile, int message) {
  const auto send = [&](int chunk, Quad partial) {
    const int block = chunk * (kChunkUnits / kBlockUnits) + warp_id() / 2;
    if (block < geometry.blocks()) exchange.send(tile, message, block, threadIdx.x % kPieces, partial.pack());
  };
  Quad partials[Chunks];
  Product::template multiply<Pass::backward>(weights.fragments, d_gates, partials);
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) send(chunk, partials[chunk]);

  if constexpr (Product::kTakesSpilledWeights && Chunks == kRegisterChunks) {
    for (int chunk = Chunks; chunk < geometry.chunks(); ++chunk) {
      uint4 fragments[1][kChunkFragments];
      Quad partial[1];
      weights.load_spilled(chunk, fragments);
      Product::template multiply<Pass::backward>(fragments, d_gates, partial);
      send(chunk, partial[0]);
    }
  }
}

// The bias gradient is the sum of the gate gradients. Each thread has summed its own over time; this adds the members.
__device__ inline void store_bias_part(const RecurrenceArguments& arguments, int state_col, Quad d_bias) {
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    d_bias[gate] += swap_with_lane(d_bias[gate], 1);
    d_bias[gate] += swap_with_lane(d_bias[gate], 2);
    d_bias[gate] += swap_with_lane(d_bias[gate], 8);
  }
  if (backward_member() != 0) return;
  float* part = arguments.bias_parts + Index{arguments.wave.first_group + blockIdx.y} * arguments.geometry.gate_cols();
  reinterpret_cast<float4*>(part)[state_col] = {d_bias[0], d_bias[1], d_bias[2], d_bias[3]};
}

template <int Chunks, class Product, class Exchange>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(const __grid_constant__ RecurrenceArguments arguments) {
  using Layout = SharedLayout<BackwardShared, Exchange>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<BackwardShared*>(memory);
  const Schedule& schedule = shared.schedule;
  const Geometry& geometry = arguments.geometry;
  const int tiles = arguments.wave.tiles_per_group();

  const ResidentWeights<Chunks> weights(arguments,
                                        reinterpret_cast<uint4*>(memory + Layout::weights_offset(geometry, tiles)));
  shared.schedule.fill(arguments);
  for (int tile = 0; tile < tiles; ++tile) shared.d_cells[tile][threadIdx.x] = 0;
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);  // synchronises the block

  const int direction = direction_of(arguments.wave);
  const int unit = blockIdx.x * kBlockUnits + backward_unit();
  const int state_cols = geometry.directions * geometry.padded();
  const int state_col = direction * geometry.padded() + unit;
  const int y_cols = geometry.directions * geometry.hidden;
  const int y_col = direction * geometry.hidden + unit;
  const int operand_place = backward_unit() / 2 * 2 * kTileSequences + backward_member() * 2 + backward_unit() % 2;
  uint2* const gates = reinterpret_cast<uint2*>(arguments.gates) + state_col;
  const float* const previous_cells = arguments.previous_cells + state_col;

  // A sequence that has not begun yet reads zeros, which make all its gradients zero: no branch is needed for it.
  const Turn first{schedule.tile_steps[0] - 1, 0};
  Turn ahead = first;
  const auto prefetch_into = [&](int place) {
    const int row = schedule.row(ahead, backward_member(), direction == 1, arguments.index.offsets);
    const Index safe_row = max(row, 0);
    const bool has_dy = row >= 0 && unit < geometry.hidden;
    shared.rows[place][threadIdx.x] = row;
    prefetch(&shared.gates[place][threadIdx.x], gates + safe_row * state_cols, row >= 0);
    prefetch(&shared.previous_cells[place][threadIdx.x], previous_cells + safe_row * state_cols, row >= 0);
    // cp.async moves no less than four bytes, so this fetches the aligned pair that holds the value.
    const Index pair = has_dy ? (safe_row * y_cols + y_col) >> 1 : 0;
    prefetch(&shared.dy[place][threadIdx.x], reinterpret_cast<const unsigned*>(arguments.dy) + pair, has_dy);
    end_prefetches_of_turn();
    ahead = schedule.after<Pass::backward>(ahead);
  };
  for (int place = 0; place < kPrefetchTurns; ++place) prefetch_into(place);

  Quad d_bias{};
  int place = 0;
  for (Turn turn = first; turn.step >= 0; turn = schedule.after<Pass::backward>(turn)) {
    wait_for_prefetches<kPrefetchTurns - 1>();
    const int row = shared.rows[place][threadIdx.x];
    const Quad active = Quad::unpack(shared.gates[place][threadIdx.x]);
    const float previous_c = shared.previous_cells[place][threadIdx.x];
    const float tanh_c = fast_tanh(active[1] * previous_c + active[0] * active[2]);
    const unsigned dy_pair = shared.dy[place][threadIdx.x];
    float d_h = ((row & y_cols) ^ y_col) & 1 ? high_of(dy_pair) : low_of(dy_pair);
    float d_c = shared.d_cells[turn.tile][threadIdx.x];

    const int message = schedule.tile_steps[turn.tile] - 1 - turn.step;
    if (message > 0) d_h += scatter_sums(exchange.receive(turn.tile, message - 1));
    const Quad d_gates = cell_backward(active, previous_c, tanh_c, d_h, d_c);
    const uint2 rounded = d_gates.pack();

    if (turn.step > 0) {
      // Two buffers, so that a fast warp's next turn does not overwrite what a slow warp is still multiplying.
      uint2* const operand = shared.d_gates[place % 2];
      operand[operand_place] = rounded;
      Product::publish_operand();
      __syncthreads();
      send_partials<Chunks, Product>(weights, shared_address(operand), geometry, exchange, turn.tile, message);
    }

    shared.d_cells[turn.tile][threadIdx.x] = d_c;
    d_bias = d_bias + d_gates;
    if (row >= 0) gates[Index{row} * state_cols] = rounded;
    prefetch_into(place);
    place = (place + 1) % kPrefetchTurns;
  }
  wait_for_prefetches<0>();
  store_bias_part(arguments, state_col, d_bias);
  exchange.finish();
}

}  // namespace lockstep::fused
