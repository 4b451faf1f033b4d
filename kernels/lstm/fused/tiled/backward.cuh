// The backward recurrence. A turn multiplies the sums' gradients of the step after by W_hh, swaps partial sums with
// three other blocks, and works out the sums' gradients of its own step. The partials are added in a fixed order.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/mailbox.cuh"
#include "kernels/lstm/fused/tiled/octet.cuh"

namespace lockstep::fused::tiled {

template <class F>
class BackwardCells {
  static constexpr int kPieces = Octet<F>::kPieces;

 public:
  __device__ BackwardCells(const Arguments& arguments, Worker<F, Pass::backward>& worker)
      : arguments_(arguments), worker_(worker), own_(arguments, worker.direction()) {}

  __device__ __forceinline__ void run() {
    worker_.for_each_turn([&](Turn turn) { take(turn); });
    store_bias_part();
  }

 private:
  struct Inputs {
    Octet<F> saved[kSums];
    Octet<F> previous_state;
    Octet<F> dy;
  };

  __device__ __forceinline__ Inputs load(int row) const {
    Inputs inputs;
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) inputs.saved[sum] = own_.sums(sum).load(row);
    inputs.previous_state = own_.hidden(arguments_.previous_state).load(row);
    inputs.dy = own_.hidden(arguments_.dy).load(row);
    return inputs;
  }

  __device__ void prefetch(int row) const {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) own_.sums(sum).prefetch(row);
    own_.hidden(arguments_.previous_state).prefetch(row);
    own_.hidden(arguments_.dy).prefetch(row);
  }

  // A thread swaps only with the same thread of the other blocks.
  __device__ uint4* mailbox(int block) const {
    const Index of_grid = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + block;
    const Index box = (of_grid * kMaxWorkers + worker_.number()) * 2 + (swaps_ & 1);
    return reinterpret_cast<uint4*>(arguments_.mailboxes) + box * (kParts - 1) * 2 * kPieces * kWorkerThreads +
           threadIdx.x % kWorkerThreads;
  }

  __device__ __forceinline__ void send_partials(Accumulator& partials) const {
#pragma unroll
    for (int i = 0; i < 2 * (kParts - 1); ++i) {
      const int part = 1 + i / 2;
      const auto octet = Octet<F>::of([&](int unit) { return result_of(partials, part, i % 2, unit); });
      uint4* const to = mailbox(WeightOrder::partner(blockIdx.x, part)) + i * kPieces * kWorkerThreads;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) post(to + piece * kWorkerThreads, octet.pieces[piece], swaps_);
    }
  }

  __device__ __forceinline__ void add_partials(float (&d_h)[2][kOctet]) {
    constexpr int kCount = 2 * (kParts - 1) * kPieces;
    uint4 pieces[kCount];
    collect<kWorkerThreads, kCount>(mailbox(blockIdx.x), kCount, swaps_++, pieces);
#pragma unroll
    for (int i = 0; i < 2 * (kParts - 1); ++i) {
      Octet<F> octet;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) octet.pieces[piece] = pieces[i * kPieces + piece];
#pragma unroll
      for (int unit = 0; unit < kOctet; ++unit) d_h[i % 2][unit] += octet[unit];
    }
  }

  __device__ __forceinline__ void take(Turn turn) {
    const Member members[2]{{arguments_, turn.tile, 0}, {arguments_, turn.tile, 1}};
    const int rows[2]{members[0].row(own_.direction(), turn.step), members[1].row(own_.direction(), turn.step)};
    const bool continues[2]{turn.step + 1 < members[0].length, turn.step + 1 < members[1].length};

    worker_.prefetch_turn_after(turn, [&](int row) {
      own_.prefetch_sums(row);
      own_.prefetch_units(arguments_.previous_state, row);
      own_.prefetch_units(arguments_.dy, row);
    });
    // The inputs arrive during the product: in registers if there are enough, or else in L2.
    Inputs inputs[2];
    if constexpr (F::kNarrow) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);
    if (!F::kNarrow && arguments_.plan.streams_weights()) prefetch(rows[0]), prefetch(rows[1]);
    Accumulator partials{};
    if (turn.message >= 0) worker_.multiply(turn, member_of(0), partials);
    const bool swaps = __any_sync(kAllLanes, continues[0]);
    if (swaps) send_partials(partials);

    float d_h[2][kOctet];
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      // Only 16-bit values leave enough registers to keep the state's gradient in them.
      if (!F::kNarrow || !turn.follows_itself)
        d_state_[second] = continues[second] ? own_.unpark(turn.tile, second) : Floats{};
#pragma unroll
      for (int number = 0; number < kOctet; ++number) d_h[second][number] = result_of(partials, 0, second, number);
    }
    if (swaps) add_partials(d_h);
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      if (continues[second]) continue;
      // A sequence that has not begun yet gets zeros, which make all its gradients zero.
      const int slot = rows[second] >= 0 ? members[second].slot : -1;
      const Floats last = own_.load_state(arguments_.entering.hidden, slot);
#pragma unroll
      for (int number = 0; number < kOctet; ++number) d_h[second][number] = last[number];
      d_state_[second] = own_.load_state(arguments_.entering.own, slot);
    }
    if (turn.step < 0) return store_initial_hidden(members, d_h);

    // 32-bit inputs fill the registers, so the two sequences take theirs in turn.
    float d_sums[2][kSums][kOctet];
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      if constexpr (!F::kNarrow) inputs[second] = load(rows[second]);
      differentiate(inputs[second], d_h[second], d_state_[second], d_sums[second]);
      if (turn.sends) write_operand(turn, second, rows[second], d_sums[second]);
    }
    if (turn.sends) worker_.send(turn);

#pragma unroll
    for (int second = 0; second < 2; ++second) {
      const int slot = rows[second] >= 0 ? members[second].slot : -1;
      if (slot >= 0 && (!F::kNarrow || !turn.precedes_itself)) own_.park(turn.tile, second, d_state_[second]);
      if (turn.step == 0) own_.store_state(arguments_.leaving.own, slot, d_state_[second]);
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        own_.sums(sum).store(rows[second], Octet<F>::from(d_sums[second][sum]));
#pragma unroll
        for (int number = 0; number < kOctet; ++number) d_bias_[sum][number] += d_sums[second][sum][number];
      }
    }
  }

  __device__ __forceinline__ void differentiate(const Inputs& inputs, const float (&d_h)[kOctet], Floats& d_state,
                                                float (&d_sums)[kSums][kOctet]) const {
    float carried[kOctet];
    with_cell<F>(arguments_.geometry.cell, [&](auto cell) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        const Quad saved{inputs.saved[0][i], inputs.saved[1][i], inputs.saved[2][i], inputs.saved[3][i]};
        carried[i] = d_state[i];
        const Quad d = cell.derivatives(saved, inputs.previous_state[i]).apply(d_h[i] + inputs.dy[i], carried[i]);
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) d_sums[sum][i] = d[sum];
      }
    });
    d_state = Floats::from(carried);
  }

  __device__ __forceinline__ void write_operand(Turn turn, int second, int row,
                                                const float (&d_sums)[kSums][kOctet]) const {
    GradientScale scaling;
    if constexpr (!F::kNarrow) {
      float largest = 0;
#pragma unroll
      for (int i = 0; i < kSums * kOctet; ++i) largest = fmaxf(largest, fabsf(d_sums[i / kOctet][i % kOctet]));
      scaling = GradientScale::of<kBlockUnits / kOctet>(largest);
      if (lane_id() % 4 == 0) {
        worker_.inverse_scales(turn.tile, turn.message + 1, blockIdx.x)[member_of(second)] = scaling.inverse;
      }
    }
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      if (row >= 0) worker_.write(turn, member_of(second), blockIdx.x * kSums + sum, d_sums[sum], scaling.scale);
    }
  }

  __device__ __forceinline__ void store_initial_hidden(const Member (&members)[2],
                                                       const float (&d_h)[2][kOctet]) const {
    const bool through_state = arguments_.geometry.state_is_hidden();
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      const Floats sum = Floats::of([&](int i) { return d_h[second][i] + (through_state ? d_state_[second][i] : 0); });
      own_.store_state(arguments_.leaving.hidden, members[second].slot, sum);
    }
  }

  // The biases' gradient is the sum of the sums' gradients. Each warp writes a part.
  __device__ __forceinline__ void store_bias_part() const {
    const int part = blockIdx.y * arguments_.plan.workers * kWorkerWarps + warp_id();
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      const Floats totals = Floats::of([&](int number) {
        float total = d_bias_[sum][number];
#pragma unroll
        for (int lanes = 4; lanes < kWarpThreads; lanes *= 2) total += __shfl_xor_sync(kAllLanes, total, lanes);
        return total;
      });
      own_.bias_part(sum).store(lane_id() < 4 ? part : -1, totals);
    }
  }

  const Arguments& arguments_;
  Worker<F, Pass::backward>& worker_;
  OwnOctet<F> own_;
  int swaps_ = 0;  // of this warp, which skips those where none of its sequences runs
  Floats d_state_[2]{};
  float d_bias_[kSums][kOctet]{};
};

template <class F>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<F, Pass::backward>(arguments, [&](auto& worker) { BackwardCells<F>(arguments, worker).run(); });
}

}  // namespace lockstep::fused::tiled
