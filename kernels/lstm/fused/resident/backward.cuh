// The backward recurrence. A tile goes round this loop once a step:
//
//   cell warps      sum the partial dh of the block's 32 units, and work out the gradients of their 128 sums
//   product warps   multiply those by the block's rows of W_hh, which gives a partial dh for *all* units, and send each
//                   block its part
//
// That is a reduce-scatter. It moves as many values as forward does, where gathering the sums' gradients would move
// four times as many. The partials are summed in fp32 and in a fixed order. A tile's messages are numbered from 0.
#pragma once

#include "kernels/lstm/fused/resident/staged_sums.cuh"

namespace lockstep::fused::resident {

template <class B>
struct BackwardShared {
  using Handover = resident::Handover<B, Pass::backward>;
  struct Stage {
    StagedSums<B> sums;
    typename B::Pair previous_state[kCellThreads];
    typename B::Pair dy[kCellThreads];
    int rows[kCellThreads];
  };

  // A load of operand B has four pairs of units. The gap after each keeps the cell warps' stores out of each other's
  // banks.
  static constexpr int kLoads = 4 * B::kPlanes;
  static constexpr int kLoadStride = kLoadPieces + 4 / B::kPlanes;

  uint4 d_sums[Handover::kBuffers][kLoads * kLoadStride];
  float2 inverse_scales[Handover::kBuffers][kTileSequences / 2];
  Carried carried[kMaxTiles][kCellThreads];
  Stage stages[kStages<B>];
  typename Handover::Barriers barriers;

  __device__ Handover handover(Turn turn, int message) const { return {barriers, turn.number, turn.tile, message}; }
};

// What one block sends another is 64 pieces, each with a pair of units for two members. The order lets both a product
// warp and a cell warp touch neighbouring pieces.
constexpr int kPartialPieces = kCellThreads / 2;
__device__ inline int place_of_partials(int pair, int two_members) {
  return pair / 8 * 32 + (two_members ^ pair / 8) * 8 + pair % 8;
}

template <class B>
using PartialPiece = std::conditional_t<B::kNarrow, uint2, uint4>;

template <class B>
__device__ PartialPiece<B> pack_partials(Quad partial, float2 inverse_scales) {
  if constexpr (B::kNarrow) {
    return {B::pack({partial[0], partial[2]}), B::pack({partial[1], partial[3]})};
  } else {
    const auto word = [&](int i, float scale) { return __float_as_uint(partial[i] * (1 / B::kScale) * scale); };
    return {word(0, inverse_scales.x), word(2, inverse_scales.x), word(1, inverse_scales.y), word(3, inverse_scales.y)};
  }
}

// Adds one pair from each of several blocks to a thread's two units. Unpacking 16-bit pairs and adding them takes four
// instructions each. A product with two identity matrices does the same for four pairs in one.
template <class B, int Count, class PairFrom>
__device__ void add_partials(const PairFrom& pair_from, float2& d_h) {
  if constexpr (B::kNarrow && Count % 4 == 0) {
    const int diagonal = lane_id() / 4 - lane_id() % 4 * 2;
    const unsigned identity = B::pack({diagonal == 0 ? 1.0F : 0.0F, diagonal == 1 ? 1.0F : 0.0F});
    Quad sums[2]{{d_h.x, d_h.y}, {}};
#pragma unroll
    for (int first = 0; first < Count; first += 4) {
      const uint4 four{pair_from(first), pair_from(first + 1), pair_from(first + 2), pair_from(first + 3)};
      tensor_cores::multiply_add<typename B::Narrow>(four, {identity, identity}, sums[first / 4 % 2]);
    }
    const Quad total = Count > 4 ? sums[0] + sums[1] : sums[0];
    d_h = {total[0] + total[2], total[1] + total[3]};
  } else {
#pragma unroll
    for (int first = 0; first < Count; first += 2) {
      const float2 one = B::unpack(pair_from(first));
      const float2 other = B::unpack(pair_from(first + 1));
      d_h = {d_h.x + (one.x + other.x), d_h.y + (one.y + other.y)};
    }
  }
}

template <class B, class Exchange>
__device__ void backward_products(const Arguments& arguments, const Weights<B, Pass::backward>& weights,
                                  BackwardShared<B>& shared, Exchange& exchange) {
  constexpr int kLoads = BackwardShared<B>::kLoads;
  const Schedule schedule(arguments);
  const int place = kept(place_of_partials(warp_id() % 2 * 8 + lane_id() / 4, lane_id() % 4));
  const int own_operand = kept(lane_id());
  const int first_block = kept(warp_id() / 2);
  const int first_step = __shfl_sync(kAllLanes, first_step_with_product<Pass::backward>(arguments), 0);
  // Nothing would hold the cell warps back for a warp that sends nothing.
  if (B::kCellTeams > 1 && uniform_warp_id() / 2 >= gridDim.x) return;

  schedule.for_each_product<Pass::backward>(first_step, [&](Turn turn) {
    const int message = schedule.backward_message(turn.tile, turn.step);
    const auto outbox = exchange.outbox(turn.tile, message, first_block, place);
    const auto handover = shared.handover(turn, message);
    const int buffer = handover.buffer();
    const uint4* const operand = early(shared.d_sums[buffer] + own_operand);
    handover.take();
    const auto load_at = [&](int number) { return operand + number * BackwardShared<B>::kLoadStride; };
    const auto send = [&](int span, Quad partial) {
      if (span + 1 >= B::kHeldSpans && first_block + span * kSpanBlocks >= gridDim.x) return;
      outbox.send(span, pack_partials<B>(partial, shared.inverse_scales[buffer][lane_id() % 4]));
    };

    // The spans are interleaved, since each product waits for the one before it on the same sums.
    constexpr int kOther = B::kHeldSpans > 2 ? 0 : 1;
    Quad partials[B::kHeldSpans][2]{};
    uint4 b[kLoads];
    load_together<0, 1>(load_at, b);  // ahead of the others, so that the products can begin
    load_together<1, 4>(load_at, b);
    load_together<4, kLoads>(load_at, b);
#pragma unroll
    for (int number = 0; number < kLoads; ++number) {
#pragma unroll
      for (int span = 0; span < B::kHeldSpans; ++span) {
        const uint4* const two = weights.held(2 * (span * kLoads + number));
        multiply_load<B>(two[0], two[1], b[number], partials[span][0], partials[span][kOther]);
      }
    }
#pragma unroll
    for (int span = 0; span < B::kHeldSpans; ++span) {
      send(span, kOther == 0 ? partials[span][0] : partials[span][0] + partials[span][1]);
    }

#pragma unroll 1
    for (int span = B::kHeldSpans; B::kSpills && span < spans_of(arguments.geometry); ++span) {
      Quad partial[2]{};
#pragma unroll
      for (int number = 0; number < kLoads; number += 2) {
        const int first = 2 * (span * kLoads + number);
        if (B::kPlanes > 1) load_together<0, 2>([&](int i) { return load_at(number + i); }, b + number);
        uint4 four[4];
        load_together<0, 4>([&](int i) { return weights.spilled(first + i); }, four);
        multiply_load<B>(four[0], four[1], b[number], partial[0], partial[1]);
        multiply_load<B>(four[2], four[3], b[number + 1], partial[0], partial[1]);
      }
      send(span, partial[0] + partial[1]);
    }
  });
  // A single team of cell warps waits for these warps in every turn.
  for (int left = first_step * schedule.running_tiles(0); B::kCellTeams == 1 && left > 0; --left)
    shared.handover({}, 0).take();
}

// Writes the gradients of this thread's eight sums where the product warps read them.
template <class B>
__device__ void store_operand(const Quad (&d_sums)[2], BackwardShared<B>& shared, int buffer) {
  GradientScale scaling;
  if constexpr (!B::kNarrow) {
    scaling = GradientScale::of<kBlockPairs>(fmaxf(largest_magnitude(d_sums[0]), largest_magnitude(d_sums[1])));
    if (cell_pair() == 0) reinterpret_cast<float*>(shared.inverse_scales[buffer])[cell_member()] = scaling.inverse;
  }
  const auto word = [&](int number) {
    const int sum = number / B::kPlanes;
    return B::operand({d_sums[0][sum], d_sums[1][sum]}, scaling.scale, number % B::kPlanes);
  };
#pragma unroll
  for (int piece = 0; piece < B::kPlanes; ++piece) {
    const int load = cell_pair() / 4 * B::kPlanes + piece;
    shared.d_sums[buffer][load * BackwardShared<B>::kLoadStride + cell_member() * 4 + cell_pair() % 4] = {
        word(4 * piece), word(4 * piece + 1), word(4 * piece + 2), word(4 * piece + 3)};
  }
}

// The biases' gradient is the sum of the sums' gradients. Each thread has summed its own over time, and each warp
// writes a part.
template <class B>
__device__ void store_bias_part(const Arguments& arguments, int team, const Quad (&d_bias)[2]) {
  const int part = (arguments.wave.first_group + blockIdx.y) * B::kCellTeams * kCellWarps + team * kCellWarps +
                   cell_thread() / kWarpThreads;
  const auto both_members = [](float value) { return value + __shfl_xor_sync(kAllLanes, value, kBlockPairs); };
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum) {
    const float2 pair{both_members(d_bias[0][sum]), both_members(d_bias[1][sum])};
    if (cell_member() % 2 == 0) own_units(arguments).sum_columns<float>(arguments.bias_parts)[sum].store(part, pair);
  }
}

template <class B, class Exchange>
__device__ void backward_cells(const Arguments& arguments, int team, BackwardShared<B>& shared, Exchange& exchange) {
  using Stage = typename BackwardShared<B>::Stage;
  const Geometry& geometry = arguments.geometry;
  const OwnUnits own = own_units(arguments);
  const typename StagedSums<B>::Pieces pieces(arguments, kSums);
  const auto previous_state = own.column<typename B::Element>(arguments.previous_state, geometry.padded());
  const auto dy = own.column<typename B::Element>(arguments.dy, arguments.y_units);
  const auto fill = [&](int row, Stage& stage) {
    stage.sums.fill(pieces, row);
    copy_ahead(previous_state, row, stage.previous_state[cell_thread()]);
    copy_ahead(dy, row, stage.dy[cell_thread()]);
  };
  TeamTurns<B, Pass::backward, Stage, decltype(fill)> turns(arguments, team, shared.stages, fill);
  const Schedule& schedule = turns.schedule();

  Quad d_bias[2]{};
  const unsigned ended = turns.run([&](Turn turn, Stage& stage) {
    const int message = schedule.backward_message(turn.tile, turn.step);
    const auto handover = shared.handover(turn, message);
    const int row = stage.rows[cell_thread()];
    Quad values[2];
    stage.sums.unpack(values);
    const float2 previous = B::unpack(stage.previous_state[cell_thread()]);
    Derivatives derivatives[2];
    with_cell<B>(geometry.cell, [&](auto cell) {
      derivatives[0] = cell.derivatives(values[0], previous.x);
      derivatives[1] = cell.derivatives(values[1], previous.y);
    });
    float2 d_h = B::unpack(stage.dy[cell_thread()]);

    Carried stored;
    const auto load_carried = [&] { stored = shared.carried[turn.tile][cell_thread()]; };
    if (turn.has_later_step) {
      exchange.add_received(turn.tile, message - 1, d_h, load_carried);
    } else {
      load_carried();
    }
    // A sequence that has not begun yet gets zeros, which make all its gradients zero.
    Carried carried = row >= 0 ? stored : Carried{};
    values[0] = derivatives[0].apply(d_h.x + carried.hidden[0], carried.state[0]);
    values[1] = derivatives[1].apply(d_h.y + carried.hidden[1], carried.state[1]);
    store_operand(values, shared, handover.buffer());
    if (row >= 0) shared.carried[turn.tile][cell_thread()] = {{carried.state[0], carried.state[1]}, {}};
    handover.give();

    d_bias[0] = d_bias[0] + values[0];
    d_bias[1] = d_bias[1] + values[1];
    stage.sums.store(pieces, row, values);
  });
  store_bias_part<B>(arguments, team, d_bias);

  for (int tile = 0; tile < kMaxTiles; ++tile) {
    if ((ended >> tile & 1) == 0) continue;
    const auto [first, second] = shared.carried[tile][cell_thread()].state;
    float2 d_h = geometry.state_is_hidden() ? float2{first, second} : float2{};
    if (first_step_with_product<Pass::backward>(arguments) == 0) {
      exchange.add_received(tile, schedule.backward_message(tile, 0), d_h, [] {});
    }
    store_leaving(arguments, tile, {{first, second}, {d_h.x, d_h.y}});
  }
}

template <class B, class Exchange>
__global__ void __launch_bounds__(B::kThreads, 1) backward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<B, Pass::backward, BackwardShared<B>, Exchange>(
      arguments,
      [&](const auto& weights, auto& shared, auto& exchange) {
        backward_products(arguments, weights, shared, exchange);
      },
      [&](int team, auto& shared, auto& exchange) { backward_cells(arguments, team, shared, exchange); });
}

}  // namespace lockstep::fused::resident
