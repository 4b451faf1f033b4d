// The forward recurrence. A tile goes round this loop once a step:
//
//   product warps   wait for the tile's whole h, and multiply the block's 128 rows of W_hh by it
//   cell warps      add W_ih x, update the block's 32 x 8 cells, and send that slice of h to every block of the group
//
// The time of that round trip is the whole cost, so sending comes before everything that can wait.
#pragma once

#include "kernels/lstm/fused/cell_thread.cuh"

namespace lockstep::fused {

// A tile's h in shared memory is [unit / 8][member][unit % 8]. A block's slice is its cell threads' pairs, in order.
constexpr int kSliceBytes = kCellThreads * 4;
LOCKSTEP_HOST_DEVICE inline int h_bytes(Geometry geometry) { return geometry.chunks() * kChunkUnits * kTileSequences * 2; }

struct ForwardShared {
  float4 sums[kMaxTiles][2][kBlockUnits * kTileSequences];  // the four gates of a cell, from each half of h
  uint4 projected[kStepsAhead][kMaxTiles][kCellThreads];
};

// Each member's eight units are rotated, so that neither team's accesses collide in a bank.
__device__ inline int place_of_sums(int unit, int member) { return unit / 8 * 64 + member * 8 + (unit + member) % 8; }

// Shared memory's bandwidth bounds the product, since each warp must read all of the h that it uses. So a warp takes
// 32 rows and half of h, not 16 rows and all of it.
template <int Chunks, class Exchange>
__device__ void forward_products(const RecurrenceArguments& arguments, const ResidentWeights<Chunks>& weights,
                                 ForwardShared& shared, Exchange& exchange) {
  const Schedule schedule(arguments);
  const int half = warp_id() / 4;
  const int unit = warp_id() % 4 * 8 + lane_id() / 4;
  float4* const first_sums = &shared.sums[0][half][place_of_sums(unit, lane_id() % 4 * 2)];
  float4* const second_sums = &shared.sums[0][half][place_of_sums(unit, lane_id() % 4 * 2 + 1)];
  const unsigned own_operand = half * 2 * kOperandBytes + lane_id() * 16;

  for (int step = 1; step < schedule.steps(); ++step) {
    schedule.for_each_tile(step, [&](int tile) {
      const unsigned h = exchange.receive(tile, step - 1) + own_operand;
      Quad sums[4]{};  // four chains, as a product waits for the one before it on the same sums
      const auto add_chunk = [&](int chunk, const auto& fragment) {
#pragma unroll
        for (int part = 0; part < 2; ++part) {
          const uint4 b = load_operand(h + (chunk * 4 + part) * kOperandBytes);
#pragma unroll
          for (int i = 0; i < 4; ++i) multiply_add(fragment(part * 4 + i), b, i >= 2, sums[i]);
        }
      };
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) add_chunk(chunk, [&](int i) { return weights.fragments[chunk][i]; });
      if constexpr (Exchange::kServesSpilledWeights && Chunks == kRegisterChunks) {
#pragma unroll 1
        for (int chunk = Chunks; chunk < arguments.geometry.chunks(); ++chunk) {
          add_chunk(chunk, [&](int i) { return weights.spilled(chunk, i); });
        }
      }

      const Quad i_f = sums[0] + sums[2];
      const Quad g_o = sums[1] + sums[3];
      constexpr int kTileSums = sizeof shared.sums[0] / sizeof(float4);
      first_sums[tile * kTileSums] = {i_f[0], i_f[2], g_o[0], g_o[2]};
      second_sums[tile * kTileSums] = {i_f[1], i_f[3], g_o[1], g_o[3]};
      hand_over(tile);
    });
  }
}

__device__ inline Quad summed_biases(const RecurrenceArguments& arguments, int unit) {
  Quad bias{};
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    const int row = arguments.geometry.pytorch_row(direction_of(arguments.wave), unit, gate);
    if (row >= 0) bias[gate] = arguments.input_bias[row] + arguments.recurrent_bias[row];
  }
  return bias;
}

template <class Exchange>
__device__ void forward_cells(const RecurrenceArguments& arguments, ForwardShared& shared, Exchange& exchange) {
  const Schedule schedule(arguments);
  const OwnSequences sequences(arguments);
  const int padded = arguments.geometry.padded();
  const Column<uint4> gates(arguments.gates, arguments, padded);
  const Column<float2> previous_cells(arguments.previous_cells, arguments, padded);
  const Column<unsigned> previous_hidden(arguments.previous_hidden, arguments, padded);
  const Column<unsigned> y(arguments.y, arguments, arguments.geometry.even());
  const int first_unit = blockIdx.x * kBlockUnits + cell_unit();
  const Quad bias[2]{summed_biases(arguments, first_unit), summed_biases(arguments, first_unit + 1)};
  const int places[2]{place_of_sums(cell_unit(), cell_member()), place_of_sums(cell_unit() + 1, cell_member())};

  for (int step = 0; step < kStepsAhead; ++step) {
    schedule.for_each_tile(step, [&](int tile) {
      gates.prefetch(sequences.row(tile, step), shared.projected[step][tile][cell_thread()]);
    });
    end_prefetches_of_step();
  }

  float cells[kMaxTiles][2]{};
  unsigned hidden[kMaxTiles]{};
  for (int step = 0; step < schedule.steps(); ++step) {
    wait_for_prefetches<kStepsAhead - 1>();
    schedule.for_each_tile(step, [&](int tile) {
      const int row = sequences.row(tile, step);
      const int row_ahead = sequences.row(tile, step + kStepsAhead);
      uint4& projected = shared.projected[step & 1][tile][cell_thread()];
      Quad values[2]{gates_of(projected, 0) + bias[0], gates_of(projected, 1) + bias[1]};
      if (step > 0) {
        take_over(tile);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float4 part = shared.sums[tile][i / 2][places[i % 2]];
          values[i % 2] = values[i % 2] + Quad{part.x, part.y, part.z, part.w};
        }
      }

      const float2 previous_c{cells[tile][0], cells[tile][1]};
      float h[2];
#pragma unroll
      for (int unit = 0; unit < 2; ++unit) {
        auto& [i, f, g, o] = values[unit].values;
        values[unit] = {fast_sigmoid(i), fast_sigmoid(f), fast_tanh(g), fast_sigmoid(o)};
        cells[tile][unit] = f * cells[tile][unit] + i * g;
        h[unit] = o * fast_tanh(cells[tile][unit]);
      }
      const unsigned pair = pack_pair(h[0], h[1]);
      if (step + 1 < schedule.steps(tile)) exchange.send(tile, step, pair);

      gates.store(row, pack_gates(values));
      previous_cells.store(row, previous_c);
      previous_hidden.store(row, hidden[tile]);
      y.store(row, pair);
      hidden[tile] = pair;
      gates.prefetch(row_ahead, projected);
    });
    end_prefetches_of_step();
  }
  wait_for_prefetches<0>();
}

template <int Chunks, class Exchange>
__global__ void __launch_bounds__(kThreads, 1) forward_kernel(const __grid_constant__ RecurrenceArguments arguments) {
  using Layout = SharedLayout<ForwardShared, Exchange>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<ForwardShared*>(memory);
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);
  if (threadIdx.x < kProductThreads) {
    const ResidentWeights<Chunks> weights(arguments, memory + Layout::weights_offset(arguments.geometry));
    forward_products(arguments, weights, shared, exchange);
  } else {
    forward_cells(arguments, shared, exchange);
  }
  exchange.finish();
}

}  // namespace lockstep::fused
