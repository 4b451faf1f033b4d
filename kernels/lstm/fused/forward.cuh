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
LOCKSTEP_HOST_DEVICE inline int h_bytes(Geometry geometry) {
  return geometry.chunks() * kChunkUnits * kTileSequences * 2;
}

struct ForwardShared {
  float4 sums[2][2][kBlockUnits * kTileSequences];  // [buffer][half of h][cell]: the four gates
  uint4 projected[kStepsAhead][kMaxTiles][kCellThreads];
};

// Each member's eight units are rotated, so that neither team's accesses collide in a bank.
__device__ inline int place_of_sums(int unit, int member) { return unit / 8 * 64 + member * 8 + (unit + member) % 8; }

// Shared memory's bandwidth bounds the product, since each warp must read all of the h that it uses. So a warp takes
// 32 rows and half of h, not 16 rows and all of it.
template <int Chunks, class Exchange>
__device__ void forward_products(const RecurrenceArguments& arguments, const ResidentWeights<Chunks>& weights,
                                 ForwardShared& shared, Exchange& exchange) {
  const ProductSchedule schedule(arguments);
  const int half = warp_id() / 4;
  const int unit = warp_id() % 4 * 8 + lane_id() / 4;
  float4* const first_sums = &shared.sums[0][half][place_of_sums(unit, lane_id() % 4 * 2)];
  float4* const second_sums = &shared.sums[0][half][place_of_sums(unit, lane_id() % 4 * 2 + 1)];
  Handover handover;
  const unsigned own_operand = half * 2 * kOperandBytes + lane_id() * 16;

  for (int step = 1, tiles = 0; (tiles = schedule.running_tiles(step)) > 0; ++step) {
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      const unsigned h = exchange.template receive<Chunks>(tile, step - 1) + own_operand;
      Quad i_f{};
      Quad g_o{};
      // Shared memory takes longer to answer than four products take, so B is read two parts ahead.
      constexpr int kParts = 2 * held_chunks(Chunks);
      const auto load_part = [&](int part) { return load_operand(h + (part / 2 * 4 + part % 2) * kOperandBytes); };
      uint4 b[kParts]{load_part(0), load_part(1)};
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (part + 2 < kParts) b[part + 2] = load_part(part + 2);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          multiply_add(weights.fragments[part / 2][part % 2 * 4 + i], b[part], i >= 2, i % 2 == 0 ? i_f : g_o);
        }
      }
#pragma unroll 2
      for (int part = kParts; Chunks == kSpilling && part < 2 * arguments.geometry.chunks(); ++part) {
        const uint4 spilled_b = load_part(part);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          multiply_add(weights.spilled(part / 2, part % 2 * 4 + i), spilled_b, i >= 2, i % 2 == 0 ? i_f : g_o);
        }
      }

      constexpr int kBufferSums = sizeof shared.sums[0] / sizeof(float4);
      first_sums[handover.buffer() * kBufferSums] = {i_f[0], i_f[2], g_o[0], g_o[2]};
      second_sums[handover.buffer() * kBufferSums] = {i_f[1], i_f[3], g_o[1], g_o[3]};
      handover.sync();
    }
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

template <int Chunks, class Exchange>
__device__ void forward_cells(const RecurrenceArguments& arguments, ForwardShared& shared, Exchange& exchange) {
  const Schedule schedule(arguments);
  RowCursor<Pass::forward> cursor(arguments, schedule);
  const int padded = arguments.geometry.padded();
  const Column<uint4> gates(arguments.gates, arguments, padded);
  const Column<float2> previous_cells(arguments.previous_cells, arguments, padded);
  const Column<unsigned> previous_hidden(arguments.previous_hidden, arguments, padded);
  const Column<unsigned> y(arguments.y, arguments, arguments.geometry.even());
  const int first_unit = blockIdx.x * kBlockUnits + cell_unit();
  const Quad bias[2]{summed_biases(arguments, first_unit), summed_biases(arguments, first_unit + 1)};
  const int places[2]{place_of_sums(cell_unit(), cell_member()), place_of_sums(cell_unit() + 1, cell_member())};

#pragma unroll
  for (int step = 0; step < kStepsAhead; ++step) {
    schedule.for_each_tile(
        step, [&](int tile) { gates.prefetch(cursor.row(tile, step), shared.projected[step][tile][cell_thread()]); });
    end_prefetches_of_step();
  }

  Handover handover;
  float cells[kMaxTiles][2]{};
  unsigned hidden[kMaxTiles]{};
  for (int step = 0; step < schedule.steps(); ++step) {
    wait_for_prefetches<kStepsAhead - 1>();
    schedule.for_each_tile(step, [&](int tile) {
      uint4& projected = shared.projected[step & 1][tile][cell_thread()];
      Quad values[2]{gates_of(projected, 0) + bias[0], gates_of(projected, 1) + bias[1]};
      if (step > 0) {
        const int buffer = handover.sync();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float4 part = shared.sums[buffer][i / 2][places[i % 2]];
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
      if (step + 1 < schedule.steps(tile)) exchange.template send<Chunks>(tile, step, pair);

      const int row = cursor.row(tile);
      gates.store(row, pack_gates(values));
      previous_cells.store(row, previous_c);
      previous_hidden.store(row, hidden[tile]);
      y.store(row, pair);
      hidden[tile] = pair;
      gates.prefetch(cursor.row(tile, kStepsAhead), projected);
      cursor.advance(tile, step);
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
  if (is_product_warp()) {
    take_spare_registers();
    const ResidentWeights<Chunks> weights(arguments, memory + Layout::weights_offset(arguments.geometry));
    forward_products(arguments, weights, shared, exchange);
  } else {
    give_up_spare_registers();
    forward_cells<Chunks>(arguments, shared, exchange);
  }
  exchange.finish();
}

}  // namespace lockstep::fused
