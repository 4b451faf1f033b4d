// The forward recurrence. A turn writes h and the cell's state into the next step's row, where backward wants them.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/tiled/octet.cuh"

namespace lockstep::fused::tiled {

template <class F>
class ForwardCells {
 public:
  __device__ ForwardCells(const Arguments& arguments, Worker<F, Pass::forward>& worker)
      : arguments_(arguments), worker_(worker), own_(arguments, worker.direction()) {}

  __device__ __forceinline__ void run() {
    for (int round = 0; arguments_.plan.tile(blockIdx.y, worker_.number(), round) < arguments_.plan.tiles; ++round) {
      begin(arguments_.plan.tile(blockIdx.y, worker_.number(), round));
    }
    worker_.for_each_turn([&](Turn turn) { take(turn); });
  }

 private:
  struct Inputs {
    Octet<F> projected[kSums];
  };

  // The initial state is the result of a turn before the first.
  __device__ void begin(int tile) {
    const Turn before{tile, -1, -1, first_step_with_product<Pass::forward>(arguments_) == 0};
#pragma unroll 1
    for (int second = 0; second < 2; ++second) {
      const Member member(arguments_, tile, second);
      const int row = member.row(own_.direction(), 0);
      const Floats h = own_.load_state(arguments_.entering.hidden, member.slot);
      own_.hidden(arguments_.previous_hidden).store(row, Octet<F>::of([&](int number) { return h[number]; }));
      const Floats state = own_.load_state(arguments_.entering.own, member.slot);
      save_state(row, state);
      if (row >= 0) own_.park(tile, second, state);
      if (before.sends) worker_.write(before, member_of(second), blockIdx.x, h, F::kScale);
    }
    if (before.sends) worker_.send(before);
  }

  __device__ __forceinline__ void save_state(int row, const Floats& state) const {
    own_.hidden(arguments_.previous_state).store(row, Octet<F>::of([&](int number) {
                                                   return F::saved_state(state[number]);
                                                 }));
  }

  __device__ __forceinline__ Inputs load(int row) const {
    Inputs inputs;
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      const bool has_input = sum + 1 < kSums || arguments_.geometry.gates() == kSums;
      inputs.projected[sum] = own_.sums(sum).load(has_input ? row : -1);
    }
    return inputs;
  }

  __device__ __forceinline__ void take(Turn turn) {
    const Member members[2]{{arguments_, turn.tile, 0}, {arguments_, turn.tile, 1}};
    const auto row_of = [&](int second, int step) { return members[second].row(own_.direction(), step); };
    const int rows[2]{row_of(0, turn.step), row_of(1, turn.step)};
    const int next_rows[2]{row_of(0, turn.step + 1), row_of(1, turn.step + 1)};

    worker_.prefetch_turn_after(turn, [&](int row) { own_.prefetch_sums(row); });
    // The message should not have to queue behind the inputs.
    if (turn.message >= 0 && !arguments_.plan.streams_weights()) worker_.wait_for_first_panel();
    // The inputs arrive during the product: in registers if there are enough, or else in L2.
    Inputs inputs[2];
    if constexpr (F::kPlanes == 1) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);
    if (F::kPlanes == 2 && arguments_.plan.streams_weights()) {
#pragma unroll
      for (int i = 0; i < 2 * kSums; ++i) own_.sums(i / 2).prefetch(rows[i % 2]);
    }
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      if (!turn.follows_itself && rows[second] >= 0) state_[second] = own_.unpark(turn.tile, second);
    }
    Accumulator sums{};
    if (turn.message >= 0) worker_.multiply(turn, member_of(0), sums);
    if constexpr (F::kPlanes == 2) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);

    float h[2][kOctet];
    float state[2][kOctet];
    with_cell<F>(arguments_.geometry.cell, [&](auto cell) {
#pragma unroll
      for (int i = 0; i < 2 * kOctet; ++i) {
        const int second = i % 2;
        const int number = i / 2;
        Quad values;
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) {
          const float bias = worker_.shared().bias[sum][unit_of(F::kPrecision, lane_id() % 4, number)];
          values[sum] = result_of(sums, sum, second, number) + (inputs[second].projected[sum][number] + bias);
        }
        state[second][number] = state_[second][number];
        h[second][number] = cell.forward(values, state[second][number]);
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) result_of(sums, sum, second, number) = values[sum];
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
      state_[second] = Floats::from(state[second]);
      if (!turn.precedes_itself && next_rows[second] >= 0) own_.park(turn.tile, second, state_[second]);
      save_state(next_rows[second], state_[second]);
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        own_.sums(sum).store(rows[second],
                             Octet<F>::of([&](int number) { return result_of(sums, sum, second, number); }));
      }
      own_.hidden(arguments_.y).store(rows[second], Octet<F>::from(h[second]));
      own_.hidden(arguments_.previous_hidden).store(next_rows[second], Octet<F>::from(h[second]));
      if (turn.step + 1 != members[second].length) continue;
      own_.store_state(arguments_.leaving.hidden, members[second].slot, Floats::from(h[second]));
      own_.store_state(arguments_.leaving.own, members[second].slot, state_[second]);
    }
  }

  const Arguments& arguments_;
  Worker<F, Pass::forward>& worker_;
  OwnOctet<F> own_;
  Floats state_[2]{};
};

template <class F>
__global__ void __launch_bounds__(kThreads, 1) forward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<F, Pass::forward>(arguments, [&](auto& worker) { ForwardCells<F>(arguments, worker).run(); });
}

}  // namespace lockstep::fused::tiled
