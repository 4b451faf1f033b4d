// The forward recurrence. A tile goes round this loop once a step:
//
//   product warps   wait for the tile's whole h, and multiply the block's 128 rows of W_hh by it
//   cell warps      add W_ih x, update the block's 32 x 8 cells, and send that slice of h to every block of the group
//
// The time of that round trip is the whole cost, so sending comes before everything that can wait. A tile's messages
// are numbered from 0.
#pragma once

#include "kernels/lstm/fused/resident/traffic.cuh"

namespace lockstep::fused::resident {

// A block's slice of h is one load of operand B for each plane.
template <class B>
constexpr int kSlicePieces = B::kPlanes* kLoadPieces;

// With one plane a slice is its cell threads' words in order. With two, this is where a thread's two words go.
__device__ inline int place_of_two_planes() { return cell_pair() / 8 * 64 + cell_member() * 8 + cell_pair() % 8; }

template <class B>
class ForwardTensors {
  using Element = typename B::Element;
  using Pair = typename B::Pair;

 public:
  struct Stage {
    Pair projected[kSums][kCellThreads];
    int rows[kCellThreads];
  };
  struct alignas(16) Results {
    Pair saved[kSums];
    float2 previous_state;
    Pair previous_hidden;
    Pair y;
  };

  __device__ explicit ForwardTensors(const OwnUnits& own)
      : sums_(own.sum_columns<Element>(own.arguments.sums)),
        previous_state_(own.column<float>(own.arguments.previous_state, own.arguments.geometry.padded())),
        previous_hidden_(own.column<Element>(own.arguments.previous_hidden, own.arguments.geometry.padded())),
        y_(own.column<Element>(own.arguments.y, own.arguments.y_units)),
        last_has_input_(own.arguments.geometry.gates() == kSums) {}

  __device__ void prefetch(int row, Stage& stage) const {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      copy_ahead(sums_[sum], row, stage.projected[sum][cell_thread()], sum + 1 < kSums || last_has_input_);
    }
  }

  __device__ void store(int row, const Results& results) const {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) sums_[sum].store(row, results.saved[sum]);
    previous_state_.store(row, results.previous_state);
    previous_hidden_.store(row, results.previous_hidden);
    y_.store(row, results.y);
  }

 private:
  SumColumns<Element> sums_;
  Column<float> previous_state_;
  Column<Element> previous_hidden_;
  Column<Element> y_;
  bool last_has_input_;
};

template <class B>
struct ForwardShared {
  using Tensors = ForwardTensors<B>;

  float4 products[2][2][kBlockUnits * kTileSequences];  // [buffer][half of h][cell]: the four sums
  Carried carried[kMaxTiles][kCellThreads];
  TrafficShared<B, Tensors> traffic;
};

// Each member's pairs of units are rotated, so that neither team's accesses collide in a bank.
__device__ inline int place_of_products(int unit, int member) {
  return member * kBlockUnits + unit % 2 * kBlockPairs + (unit / 2 + unit % 2 + (member & 6)) % kBlockPairs;
}

// Shared memory's bandwidth bounds the product, since each warp must read all of the h that it uses. So a warp takes
// 32 rows and half of h, not 16 rows and all of it.
template <class B, class Exchange>
__device__ void forward_products(const Arguments& arguments, const Weights<B>& weights, ForwardShared<B>& shared,
                                 Exchange& exchange) {
  const Schedule schedule(arguments);
  const int half = warp_id() / 4;
  const int unit = warp_id() % 4 * 8 + lane_id() / 4;
  const int own_products = kept(half * kBlockUnits * kTileSequences + place_of_products(unit, lane_id() % 4 * 2));
  const int own_operand = kept(half * 2 * kLoadPieces + lane_id());
  const int first_step = __shfl_sync(kAllLanes, first_step_with_product<Pass::forward>(arguments), 0);
  Handover handover;

  const auto hand_over = [&](Quad first, Quad last) {
    float4* const to = shared.products[handover.buffer()][0] + own_products;
    to[0] = {first[0], first[2], last[0], last[2]};
    to[kBlockUnits] = {first[1], first[3], last[1], last[3]};
    handover.sync();
  };

  handover.sync_with_traffic();
  for (int tile = first_step * schedule.running_tiles(0); tile > 0; --tile) hand_over({}, {});
  schedule.for_each_turn<Pass::forward>(first_step, [&](Turn turn) {
    const uint4* const h = exchange.receive(turn.tile, turn.step - first_step) + own_operand;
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
    for (int number = 0; number < kLoads; ++number) multiply(weights.fragments + 4 * number, b[number]);
#pragma unroll 1
    for (int number = kLoads; B::kSpills && number < 2 * chunks_of(arguments.geometry); ++number) {
      uint4 five[5];
      load_together<0, 5>([&](int i) { return i < 4 ? weights.spilled(4 * number + i) : load_at(number); }, five);
      multiply(five, five[4]);
    }
    hand_over(sums[0][0] + sums[0][1], sums[1][0] + sums[1][1]);
  });
  handover.sync_with_traffic();
}

template <class B, class Exchange>
__device__ void forward_cells(const Arguments& arguments, ForwardShared<B>& shared, Exchange& exchange) {
  using Tensors = ForwardTensors<B>;
  const int first_step = kept(first_step_with_product<Pass::forward>(arguments));
  const int places[2]{kept(place_of_products(2 * cell_pair(), cell_member())),
                      kept(place_of_products(2 * cell_pair() + 1, cell_member()))};
  Quad bias[2];
#pragma unroll
  for (int i = 0; i < 2 * kSums; ++i) bias[i % 2][i / 2] = own_units(arguments).bias(i / 2, i % 2);

  const Schedule schedule(arguments);
  const int tiles = schedule.running_tiles(0);
  for (int tile = 0; tile < tiles; ++tile) {
    const Carried initial = shared.carried[tile][cell_thread()] = load_entering(arguments, tile);
    if (first_step == 0) exchange.send(tile, 0, {initial.hidden[0], initial.hidden[1]});
  }

  const auto cells = [&](Turn turn, const typename Tensors::Stage& stage, Handover& handover) {
    const bool runs = stage.rows[cell_thread()] >= 0;
    const Carried before = shared.carried[turn.tile][cell_thread()];
    Quad values[2];
    unpack_sums<B>(stage.projected, values);
    values[0] = values[0] + bias[0];
    values[1] = values[1] + bias[1];

    const int buffer = handover.sync();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 part = shared.products[buffer][i / 2][places[i % 2]];
      values[i % 2] = values[i % 2] + Quad{part.x, part.y, part.z, part.w} * (1 / (B::kScale * B::kScale));
    }
    Carried after = before;
    with_cell<B>(arguments.geometry.cell, [&](auto cell) {
      after.hidden[0] = cell.forward(values[0], after.state[0]);
      after.hidden[1] = cell.forward(values[1], after.state[1]);
    });
    const float2 h{after.hidden[0], after.hidden[1]};
    if (turn.has_later_step) exchange.send(turn.tile, turn.step + 1 - first_step, h);

    if (runs) shared.carried[turn.tile][cell_thread()] = after;
    typename Tensors::Results results{.previous_state = {before.state[0], before.state[1]},
                                      .previous_hidden = B::pack({before.hidden[0], before.hidden[1]}),
                                      .y = B::pack(h)};
    pack_sums<B>(values, results.saved);
    return results;
  };
  run_cells<Pass::forward>(arguments, schedule, shared.traffic, cells);
  for (int tile = 0; tile < tiles; ++tile) store_leaving(arguments, tile, shared.carried[tile][cell_thread()]);
}

template <class B, class Exchange>
__global__ void __launch_bounds__(kThreads, 1) forward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<Pass::forward, B, ForwardShared<B>, Exchange>(
      arguments,
      [&](const auto& weights, auto& shared, auto& exchange) {
        forward_products(arguments, weights, shared, exchange);
      },
      [&](auto& shared, auto& exchange) { forward_cells(arguments, shared, exchange); });
}

}  // namespace lockstep::fused::resident
