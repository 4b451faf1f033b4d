// The backward recurrence. A tile goes round this loop once a step:
//
//   cell warps      sum the partial dh of the block's 32 units, and work out their 128 gate gradients
//   product warps   multiply those by the block's rows of W_hh, which gives a partial dh for *all* units, and send each
//                   block its part
//
// That is a reduce-scatter. In bf16 it moves as many bytes as forward does, where gathering the gate gradients would
// move four times as many. The partials are summed in fp32 and in a fixed order.
#pragma once

#include "kernels/lstm/cell_math.cuh"
#include "kernels/lstm/fused/cell_thread.cuh"

namespace lockstep::fused {

struct BackwardShared {
  uint4 d_gates[2][kCellThreads];
  uint4 gates[kStepsAhead][kMaxTiles][kCellThreads];
  float2 previous_cells[kStepsAhead][kMaxTiles][kCellThreads];
  unsigned dy[kStepsAhead][kMaxTiles][kCellThreads];
};

// The product's B operand, for a pair of units. Members are rotated, so that neither team's accesses collide in a bank.
__device__ inline int place_of_d_gates(int pair, int member) { return pair * 8 + (member + 2 * pair) % 8; }

// What one block sends another is [pair of units][member], a word each. A product thread has two neighbouring words.
__device__ inline int word_of_cell_thread() { return cell_unit() / 2 * kTileSequences + cell_member(); }

// The chunks are interleaved, since each product waits for the one before it on the same sums.
template <int Chunks, class Fragment>
__device__ void multiply_gate_gradients(unsigned d_gates, const Fragment& fragment, Quad (&partials)[Chunks]) {
  constexpr int kParts = kChunkFragments / 2;
  uint4 b[kParts]{load_operand(d_gates)};
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) partials[chunk] = {};
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    if (part + 1 < kParts) b[part + 1] = load_operand(d_gates + (part + 1) * kOperandBytes);
#pragma unroll
    for (int i = 0; i < 2 * Chunks; ++i) {
      multiply_add(fragment(i % Chunks, 2 * part + i / Chunks), b[part], i >= Chunks, partials[i % Chunks]);
    }
  }
}

template <int Chunks, class Exchange>
__device__ void backward_products(const RecurrenceArguments& arguments, const ResidentWeights<Chunks>& weights,
                                  BackwardShared& shared, Exchange& exchange) {
  const ProductSchedule schedule(arguments);
  const int first_receiver = warp_id() / 2;
  Handover handover;
  const unsigned own_operand = shared_address(&shared.d_gates[0][place_of_d_gates(lane_id() / 8, lane_id() % 8)]);

  for (int step = schedule.steps() - 1; step > 0; --step) {
#pragma unroll 1
    for (int tile = 0, tiles = schedule.running_tiles(step); tile < tiles; ++tile) {
      const auto send = [&](int chunk, Quad partial) {
        const int block = chunk * (kChunkUnits / kBlockUnits) + first_receiver;
        if (chunk + 1 >= Chunks && block >= gridDim.x) return;
        exchange.send(tile, step, block, threadIdx.x % 64 * 2,
                      {pack_pair(partial[0], partial[2]), pack_pair(partial[1], partial[3])});
      };
      const unsigned d_gates = own_operand + handover.sync() * sizeof shared.d_gates[0];

      constexpr int kHeld = held_chunks(Chunks);
      Quad partials[kHeld];
      multiply_gate_gradients(
          d_gates, [&](int chunk, int i) { return weights.fragments[chunk][i]; }, partials);
#pragma unroll
      for (int chunk = 0; chunk < kHeld; ++chunk) send(chunk, partials[chunk]);
#pragma unroll 1
      for (int chunk = kHeld; Chunks == kSpilling && chunk < arguments.geometry.chunks(); ++chunk) {
        Quad partial[1];
        multiply_gate_gradients(
            d_gates, [&](int /*only*/, int i) { return weights.spilled(chunk, i); }, partial);
        send(chunk, partial[0]);
      }
    }
  }
}

// The bias gradient is the sum of the gate gradients. Each thread has summed its own over time; this adds the members.
__device__ inline void store_bias_part(const RecurrenceArguments& arguments, int unit, Quad d_bias) {
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
    for (int lanes = 4; lanes < kWarpThreads; lanes *= 2)
      d_bias[gate] += __shfl_xor_sync(kAllLanes, d_bias[gate], lanes);
  }
  if (cell_member() != 0) return;
  const Geometry& geometry = arguments.geometry;
  float* part = arguments.bias_parts + Index{arguments.wave.first_group + blockIdx.y} * geometry.gate_cols();
  reinterpret_cast<float4*>(
      part)[direction_of(arguments.wave) * geometry.padded() + blockIdx.x * kBlockUnits + unit] = {
      d_bias[0], d_bias[1], d_bias[2], d_bias[3]};
}

template <int Chunks, class Exchange>
__device__ void backward_cells(const RecurrenceArguments& arguments, BackwardShared& shared, Exchange& exchange) {
  const Schedule schedule(arguments);
  RowCursor<Pass::backward> cursor(arguments, schedule);
  const Column<uint4> gates(arguments.gates, arguments, arguments.geometry.padded());
  const Column<float2> previous_cells(arguments.previous_cells, arguments, arguments.geometry.padded());
  const Column<unsigned> dy(arguments.dy, arguments, arguments.geometry.even());
  const int own = cell_thread();
  const int operand_place = place_of_d_gates(cell_unit() / 2, cell_member());

  // A sequence that has not begun yet reads zeros, which make all its gradients zero: it needs no branch.
  const auto prefetch = [&](int tile, int step, int ahead) {
    const int row = cursor.row(tile, ahead);
    gates.prefetch(row, shared.gates[step & 1][tile][own]);
    previous_cells.prefetch(row, shared.previous_cells[step & 1][tile][own]);
    dy.prefetch(row, shared.dy[step & 1][tile][own]);
  };
#pragma unroll
  for (int ahead = 0; ahead < kStepsAhead; ++ahead) {
    schedule.for_each_tile(0, [&](int tile) { prefetch(tile, schedule.steps(tile) - 1 - ahead, ahead); });
    end_prefetches_of_step();
  }

  Handover handover;
  float d_cells[kMaxTiles][2]{};
  Quad d_bias[2]{};
  for (int step = schedule.steps() - 1; step >= 0; --step) {
    wait_for_prefetches<kStepsAhead - 1>();
    schedule.for_each_tile(step, [&](int tile) {
      const uint4 packed = shared.gates[step & 1][tile][own];
      const float2 previous = shared.previous_cells[step & 1][tile][own];
      const unsigned dy_pair = shared.dy[step & 1][tile][own];
      const Quad active[2]{gates_of(packed, 0), gates_of(packed, 1)};
      const float previous_c[2]{previous.x, previous.y};
      float tanh_c[2];
#pragma unroll
      for (int unit = 0; unit < 2; ++unit) {
        const auto [i, f, g, o] = active[unit].values;
        tanh_c[unit] = fast_tanh(f * previous_c[unit] + i * g);
      }

      float d_h[2]{low_of(dy_pair), high_of(dy_pair)};
      if (const int earlier = schedule.steps(tile) - 2 - step; earlier >= 0) {
        exchange.template add_received<Chunks>(tile, step + 1, earlier, d_h);
      }
      Quad d_gates[2];
#pragma unroll
      for (int unit = 0; unit < 2; ++unit) {
        d_gates[unit] = cell_backward(active[unit], previous_c[unit], tanh_c[unit], d_h[unit], d_cells[tile][unit]);
      }
      const uint4 rounded = pack_gates(d_gates);
      if (step > 0) {
        shared.d_gates[handover.buffer()][operand_place] = rounded;
        handover.sync();
      }

      d_bias[0] = d_bias[0] + d_gates[0];
      d_bias[1] = d_bias[1] + d_gates[1];
      gates.store(cursor.row(tile), rounded);
      prefetch(tile, step - kStepsAhead, kStepsAhead);
      cursor.advance(tile, step);
    });
    end_prefetches_of_step();
  }
  wait_for_prefetches<0>();
  store_bias_part(arguments, cell_unit(), d_bias[0]);
  store_bias_part(arguments, cell_unit() + 1, d_bias[1]);
}

// Adds one word from each of several blocks to a thread's two units, as a tree so that the additions overlap.
template <int Count>
__device__ void add_partials(const unsigned (&words)[Count], float (&d_h)[2]) {
#pragma unroll
  for (int first = 0; first < Count; first += 4) {
    const unsigned* four = words + first;
    d_h[0] += (low_of(four[0]) + low_of(four[1])) + (low_of(four[2]) + low_of(four[3]));
    d_h[1] += (high_of(four[0]) + high_of(four[1])) + (high_of(four[2]) + high_of(four[3]));
  }
}

template <int Chunks, class Exchange>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(const __grid_constant__ RecurrenceArguments arguments) {
  using Layout = SharedLayout<BackwardShared, Exchange>;
  extern __shared__ __align__(128) std::byte memory[];
  auto& shared = *reinterpret_cast<BackwardShared*>(memory);
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);
  if (is_product_warp()) {
    take_spare_registers();
    const ResidentWeights<Chunks> weights(arguments, memory + Layout::weights_offset(arguments.geometry));
    backward_products(arguments, weights, shared, exchange);
  } else {
    give_up_spare_registers();
    backward_cells<Chunks>(arguments, shared, exchange);
  }
  exchange.finish();
}

}  // namespace lockstep::fused
