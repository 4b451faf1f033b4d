// The forward recurrence. A tile goes round this loop once a step:
//
//   product warps   wait for the tile's whole h, and multiply the block's 128 rows of W_hh by it
//   cell warps      add W_ih x, update the block's 32 x 8 cells, and send that slice of h to every block of the group
//
// The time of that round trip is the whole cost, so sending comes before everything that can wait. A tile's messages
// are numbered from 0.
#pragma once

#include "kernels/lstm/fused/resident/staged_sums.cuh"

namespace lockstep::fused::resident {

// A block's slice of h is one load of operand B for each plane.
template <class B>
constexpr int kSlicePieces = B::kPlanes* kLoadPieces;

// With one plane a slice is its cell threads' words in order. With two, this is where a thread's two words go.
__device__ inline int place_of_two_planes() { return cell_pair() / 8 * 64 + cell_member() * 8 + cell_pair() % 8; }

template <class B>
struct ForwardShared {
  using Handover = resident::Handover<B, Pass::forward>;
  struct Stage {
    StagedSums<B> sums;
    int rows[kCellThreads];
  };

  float4 products[Handover::kBuffers][2][kBlockUnits * kTileSequences];  // [buffer][half of h][cell]: the four sums
  Carried carried[kMaxTiles][kCellThreads];
  Stage stages[kStages<B>];
  typename Handover::Barriers barriers;

  __device__ Handover handover(Turn turn) const { return {barriers, turn.number, turn.tile, turn.step}; }
};

// Each member's pairs of units are rotated, so that neither team's accesses collide in a bank.
__device__ inline int place_of_products(int unit, int member) {
  return member * kBlockUnits + unit % 2 * kBlockPairs + (unit / 2 + unit % 2 + (member & 6)) % kBlockPairs;
}

// Shared memory's bandwidth bounds the product, since each warp must read all of the h that it uses. So a warp takes
// 32 rows and half of h, not 16 rows and all of it.
template <class B, class Exchange>
__device__ void forward_products(const Arguments& arguments, const Weights<B, Pass::forward>& weights,
                                 ForwardShared<B>& shared, Exchange& exchange) {
  const Schedule schedule(arguments);
  const int half = warp_id() / 4;
  const int unit = warp_id() % 4 * 8 + lane_id() / 4;
  const int own_products = kept(half * kBlockUnits * kTileSequences + place_of_products(unit, lane_id() % 4 * 2));
  const int own_operand = kept(half * 2 * kLoadPieces + lane_id());
  const int first_step = __shfl_sync(kAllLanes, first_step_with_product<Pass::forward>(arguments), 0);

  const auto hand_over = [&](Turn turn, Quad first, Quad last) {
    const auto handover = shared.handover(turn);
    float4* const to = shared.products[handover.buffer()][0] + own_products;
    to[0] = {first[0], first[2], last[0], last[2]};
    to[kBlockUnits] = {first[1], first[3], last[1], last[3]};
    handover.give();
  };

#pragma unroll 1
  for (int tile = 0; tile < first_step * schedule.running_tiles(0); ++tile) {
    hand_over({.tile = tile, .number = static_cast<unsigned>(tile)}, {}, {});
  }
  schedule.for_each_product<Pass::forward>(first_step, [&](Turn turn) {
    const uint4* const h = exchange.receive(turn.tile, turn.step - first_step, own_operand);
    const auto load_at = [&](int number) { return h + (number / 2 * 4 + number % 2) * kLoadPieces; };
    Quad sums[2][2]{};  // [the first two sums or the last two][twice, to be added]
    const auto multiply = [&](const uint4* four, uint4 b) {
      multiply_load<B>(four[0], four[2], b, sums[0][0], sums[0][1]);
      multiply_load<B>(four[1], four[3], b, sums[1][0], sums[1][1]);
    };

    constexpr int kLoads = 2 * B::kHeldChunks;
    uint4 b[kLoads];
#pragma unroll
    for (int number = 0; number < kLoads; ++number) b[number] = *load_at(number);
#pragma unroll
    for (int number = 0; number < kLoads; ++number) multiply(weights.held(4 * number), b[number]);
#pragma unroll 1
    for (int number = kLoads; B::kSpills && number < 2 * chunks_of(arguments.geometry); ++number) {
      uint4 five[5];
      load_together<0, 5>([&](int i) { return i < 4 ? weights.spilled(4 * number + i) : load_at(number); }, five);
      multiply(five, five[4]);
    }
    hand_over(turn, sums[0][0] + sums[0][1], sums[1][0] + sums[1][1]);
  });
}

template <class B, class Exchange>
__device__ void forward_cells(const Arguments& arguments, int team, ForwardShared<B>& shared, Exchange& exchange) {
  using Element = typename B::Element;
  using Stage = typename ForwardShared<B>::Stage;
  const Geometry& geometry = arguments.geometry;
  const OwnUnits own = own_units(arguments);
  const typename StagedSums<B>::Pieces pieces(arguments, geometry.gates());
  const auto previous_state = own.column<Element>(arguments.previous_state, geometry.padded());
  const auto previous_hidden = own.column<Element>(arguments.previous_hidden, geometry.padded());
  const auto y = own.column<Element>(arguments.y, arguments.y_units);
  const int first_step = first_step_with_product<Pass::forward>(arguments);
  const int places[2]{kept(place_of_products(2 * cell_pair(), cell_member())),
                      kept(place_of_products(2 * cell_pair() + 1, cell_member()))};
  Quad bias[2];
#pragma unroll
  for (int i = 0; i < 2 * kSums; ++i) bias[i % 2][i / 2] = own.bias(i / 2, i % 2);

  const auto fill = [&](int row, Stage& stage) { stage.sums.fill(pieces, row); };
  TeamTurns<B, Pass::forward, Stage, decltype(fill)> turns(arguments, team, shared.stages, fill);
  for (int tile = 0; team == 0 && first_step == 0 && tile < turns.schedule().running_tiles(0); ++tile) {
    const Carried& initial = shared.carried[tile][cell_thread()];
    exchange.send(tile, 0, {initial.hidden[0], initial.hidden[1]});
  }

  const unsigned ended = turns.run([&](Turn turn, Stage& stage) {
    const auto handover = shared.handover(turn);
    const int row = stage.rows[cell_thread()];
    Quad values[2];
    stage.sums.unpack(values);
    values[0] = values[0] + bias[0];
    values[1] = values[1] + bias[1];

    handover.take();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 part = shared.products[handover.buffer()][i / 2][places[i % 2]];
      values[i % 2] = values[i % 2] + Quad{part.x, part.y, part.z, part.w} * (1 / (B::kScale * B::kScale));
    }
    const Carried before = shared.carried[turn.tile][cell_thread()];
    Carried after = before;
    with_cell<B>(geometry.cell, [&](auto cell) {
      after.hidden[0] = cell.forward(values[0], after.state[0]);
      after.hidden[1] = cell.forward(values[1], after.state[1]);
    });
    const float2 h{after.hidden[0], after.hidden[1]};
    if (row >= 0) shared.carried[turn.tile][cell_thread()] = after;
    if (turn.has_later_step) exchange.send(turn.tile, turn.step + 1 - first_step, h);

    stage.sums.store(pieces, row, values);
    previous_state.store(row, B::pack({B::saved_state(before.state[0]), B::saved_state(before.state[1])}));
    previous_hidden.store(row, B::pack({before.hidden[0], before.hidden[1]}));
    y.store(row, B::pack(h));
  });
  for (int tile = 0; tile < kMaxTiles; ++tile) {
    if ((ended >> tile & 1) != 0) store_leaving(arguments, tile, shared.carried[tile][cell_thread()]);
  }
}

template <class B, class Exchange>
__global__ void __launch_bounds__(B::kThreads, 1) forward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<B, Pass::forward, ForwardShared<B>, Exchange>(
      arguments,
      [&](const auto& weights, auto& shared, auto& exchange) {
        forward_products(arguments, weights, shared, exchange);
      },
      [&](int team, auto& shared, auto& exchange) { forward_cells(arguments, team, shared, exchange); });
}

}  // namespace lockstep::fused::resident
