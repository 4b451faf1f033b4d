// The forward recurrence. A worker may have any number of tiles, so it keeps no state in registers: a turn writes h and
// the cell's state into the next step's row, where backward wants them anyway.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/tiled/octet.cuh"

namespace lockstep::fused::tiled {

template <class F>
class ForwardCells {
  using Element = typename F::Element;

 public:
  __device__ ForwardCells(const Arguments& arguments, Worker<F, Pass::forward>& worker)
      : arguments_(arguments),
        worker_(worker),
        own_(own_units(arguments, worker.direction())),
        sums_(own_.sum_columns<Element>(arguments.sums)) {}

  __device__ __forceinline__ void run() {
    for (int round = 0; arguments_.plan.tile(blockIdx.y, worker_.number(), round) < arguments_.plan.tiles; ++round) {
      begin(arguments_.plan.tile(blockIdx.y, worker_.number(), round));
    }
    worker_.for_each_turn([&](Turn turn) { take(turn); });
  }

 private:
  struct Inputs {
    Octet<F> projected[kSums];
    Floats state;
  };

  __device__ Column<float> previous_state() const {
    return own_.column<float>(arguments_.previous_state, arguments_.geometry.padded());
  }
  __device__ Column<Element> previous_hidden() const {
    return own_.column<Element>(arguments_.previous_hidden, arguments_.geometry.padded());
  }

  // The initial state is the result of a turn before the first.
  __device__ void begin(int tile) {
    const Turn before{tile, -1, -1, first_step_with_product<Pass::forward>(arguments_) == 0};
#pragma unroll 1
    for (int second = 0; second < 2; ++second) {
      const Member member(arguments_, tile, second);
      float h[kOctet];
#pragma unroll
      for (int unit = 0; unit < kOctet; ++unit)
        h[unit] = own_.load_state(arguments_.entering.hidden, member.slot, unit);
      const int row = member.row(own_, 0);
      Octet<F>::of([&](int unit) { return h[unit]; }).store(previous_hidden(), row);
      Floats::of([&](int unit) {
        return own_.load_state(arguments_.entering.own, member.slot, unit);
      }).store(previous_state(), row);
      if (before.sends) worker_.write(before, member_of(second), blockIdx.x, h, F::kScale);
    }
    if (before.sends) worker_.send(before);
  }

  __device__ __forceinline__ Inputs load(int row) const {
    Inputs inputs;
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      const bool has_input = sum + 1 < kSums || arguments_.geometry.gates() == kSums;
      inputs.projected[sum] = Octet<F>::load(sums_[sum], has_input ? row : -1);
    }
    inputs.state = Floats::load(previous_state(), row);
    return inputs;
  }

  __device__ __forceinline__ void take(Turn turn) {
    const Member members[2]{{arguments_, turn.tile, 0}, {arguments_, turn.tile, 1}};
    const int rows[2]{members[0].row(own_, turn.step), members[1].row(own_, turn.step)};
    const int next_rows[2]{members[0].row(own_, turn.step + 1), members[1].row(own_, turn.step + 1)};

    // The inputs arrive during the product: in registers if there are enough, or else in L2.
    Inputs inputs[2];
    if constexpr (F::kPlanes == 1) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);
    for (int i = 0; F::kPlanes == 2 && i < 2 * arguments_.geometry.gates(); ++i) {
      prefetch_to_l2(sums_[i / 2], i % 2 == 0 ? rows[0] : rows[1]);
    }
    Accumulator sums{};
    if (turn.message >= 0) worker_.multiply(turn, member_of(0), sums);
    if constexpr (F::kPlanes == 2) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);

    float h[2][kOctet];
    float state[2][kOctet];
    const int first_unit = lane_id() % 4 * kOctet;
    with_cell<F>(arguments_.geometry.cell, [&](auto cell) {
#pragma unroll
      for (int i = 0; i < 2 * kOctet; ++i) {
        const int second = i % 2;
        const int unit = i / 2;
        Quad values;
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) {
          values[sum] = result_of(sums, sum, second, unit) +
                        (inputs[second].projected[sum][unit] + worker_.shared().bias[sum][first_unit + unit]);
        }
        state[second][unit] = inputs[second].state[unit];
        h[second][unit] = cell.forward(values, state[second][unit]);
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) result_of(sums, sum, second, unit) = values[sum];
      }
    });
    if (turn.sends) {
#pragma unroll
      for (int second = 0; second < 2; ++second) {
        if (next_rows[second] >= 0) worker_.write(turn, member_of(second), blockIdx.x, h[second], F::kScale);
      }
      worker_.send(turn);
    }

#pragma unroll
    for (int second = 0; second < 2; ++second) {
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        Octet<F>::of([&](int unit) { return result_of(sums, sum, second, unit); }).store(sums_[sum], rows[second]);
      }
      const auto hidden = Octet<F>::of([&](int unit) { return h[second][unit]; });
      hidden.store(own_.column<Element>(arguments_.y, arguments_.y_units), rows[second]);
      hidden.store(previous_hidden(), next_rows[second]);
      Floats::of([&](int unit) { return state[second][unit]; }).store(previous_state(), next_rows[second]);
      if (turn.step + 1 != members[second].length) continue;
#pragma unroll
      for (int unit = 0; unit < kOctet; ++unit) {
        own_.store_state(arguments_.leaving.hidden, members[second].slot, unit, h[second][unit]);
        own_.store_state(arguments_.leaving.own, members[second].slot, unit, state[second][unit]);
      }
    }
  }

  const Arguments& arguments_;
  Worker<F, Pass::forward>& worker_;
  OwnUnits own_;
  SumColumns<Element> sums_;
};

template <class F>
__global__ void __launch_bounds__(kThreads, 1) forward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<F, Pass::forward>(arguments, [&](auto& worker) { ForwardCells<F>(arguments, worker).run(); });
}

}  // namespace lockstep::fused::tiled
