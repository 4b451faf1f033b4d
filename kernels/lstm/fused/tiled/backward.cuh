// The backward recurrence. A turn multiplies the sums' gradients of the step after by W_hh, swaps partial sums with
// three other blocks, and works out the sums' gradients of its own step. The partials are added in a fixed order.
#pragma once

#include "kernels/lstm/fused/cells.cuh"
#include "kernels/lstm/fused/mailbox.cuh"
#include "kernels/lstm/fused/tiled/octet.cuh"

namespace lockstep::fused::tiled {

template <class F>
class BackwardCells {
  using Element = typename F::Element;
  static constexpr int kPieces = Octet<F>::kPieces;

 public:
  __device__ BackwardCells(const Arguments& arguments, Worker<F, Pass::backward>& worker)
      : arguments_(arguments),
        worker_(worker),
        own_(own_units(arguments, worker.direction())),
        sums_(own_.sum_columns<Element>(arguments.sums)) {}

  __device__ __forceinline__ void run() {
    worker_.for_each_turn([&](Turn turn) { take(turn); });
    store_bias_part();
  }

 private:
  struct Inputs {
    Octet<F> saved[kSums];
    Floats previous_state;
    Octet<F> dy;
  };

  __device__ Column<float> d_state() const {
    return own_.column<float>(arguments_.d_state, arguments_.geometry.padded());
  }

  __device__ __forceinline__ Inputs load(int row) const {
    Inputs inputs;
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      inputs.saved[sum] = Octet<F>::load(sums_[sum], row);
    }
    inputs.previous_state =
        Floats::load(own_.column<float>(arguments_.previous_state, arguments_.geometry.padded()), row);
    inputs.dy = Octet<F>::load(own_.column<Element>(arguments_.dy, arguments_.y_units), row);
    return inputs;
  }

  __device__ void prefetch(int row) const {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) prefetch_to_l2(sums_[sum], row);
    prefetch_to_l2(own_.column<float>(arguments_.previous_state, arguments_.geometry.padded()), row);
    prefetch_to_l2(own_.column<Element>(arguments_.dy, arguments_.y_units), row);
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
    const int rows[2]{members[0].row(own_, turn.step), members[1].row(own_, turn.step)};
    const bool continues[2]{turn.step + 1 < members[0].length, turn.step + 1 < members[1].length};

    // The inputs arrive during the product: in registers if there are enough, or else in L2.
    Inputs inputs[2];
    if constexpr (F::kNarrow) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);
    if constexpr (!F::kNarrow) prefetch(rows[0]), prefetch(rows[1]);
    Accumulator partials{};
    if (turn.message >= 0) worker_.multiply(turn, member_of(0), partials);
    const bool swaps = __any_sync(kAllLanes, continues[0]);
    if (swaps) send_partials(partials);

    float d_h[2][kOctet];
    float carried[2][kOctet];
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      const Floats stored = Floats::load(d_state(), continues[second] ? members[second].slot : -1);
#pragma unroll
      for (int unit = 0; unit < kOctet; ++unit) {
        d_h[second][unit] = result_of(partials, 0, second, unit);
        carried[second][unit] = stored[unit];
      }
    }
    if (swaps) add_partials(d_h);
    if constexpr (!F::kNarrow) inputs[0] = load(rows[0]), inputs[1] = load(rows[1]);
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      if (continues[second]) continue;
      // A sequence that has not begun yet gets zeros, which make all its gradients zero.
      const int slot = rows[second] >= 0 ? members[second].slot : -1;
#pragma unroll
      for (int unit = 0; unit < kOctet; ++unit) {
        d_h[second][unit] = own_.load_state(arguments_.entering.hidden, slot, unit);
        carried[second][unit] = own_.load_state(arguments_.entering.own, slot, unit);
      }
    }
    if (turn.step < 0) return store_initial_hidden(members, d_h, carried);

    float d_sums[2][kSums][kOctet];
    with_cell<F>(arguments_.geometry.cell, [&](auto cell) {
#pragma unroll
      for (int i = 0; i < 2 * kOctet; ++i) {
        const int second = i / kOctet;
        const int unit = i % kOctet;
        const auto& [saved, previous, dy] = inputs[second];
        const Quad d =
            cell.derivatives({saved[0][unit], saved[1][unit], saved[2][unit], saved[3][unit]}, previous[unit])
                .apply(d_h[second][unit] + dy[unit], carried[second][unit]);
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) d_sums[second][sum][unit] = d[sum];
      }
    });
    if (turn.sends) {
      write_operand(turn, 0, rows[0], d_sums[0]);
      write_operand(turn, 1, rows[1], d_sums[1]);
      worker_.send(turn);
    }

#pragma unroll
    for (int second = 0; second < 2; ++second) {
      const int slot = rows[second] >= 0 ? members[second].slot : -1;
      Floats::of([&](int unit) { return carried[second][unit]; }).store(d_state(), slot);
#pragma unroll
      for (int sum = 0; sum < kSums; ++sum) {
        const float(&values)[kOctet] = d_sums[second][sum];
        Octet<F>::of([&](int unit) { return values[unit]; }).store(sums_[sum], rows[second]);
#pragma unroll
        for (int unit = 0; unit < kOctet; ++unit) d_bias_[sum][unit] += values[unit];
      }
#pragma unroll
      for (int unit = 0; turn.step == 0 && unit < kOctet; ++unit) {
        own_.store_state(arguments_.leaving.own, slot, unit, carried[second][unit]);
      }
    }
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

  __device__ __forceinline__ void store_initial_hidden(const Member (&members)[2], const float (&d_h)[2][kOctet],
                                                       const float (&d_state)[2][kOctet]) const {
#pragma unroll
    for (int i = 0; i < 2 * kOctet; ++i) {
      const float through_state = arguments_.geometry.state_is_hidden() ? d_state[i % 2][i / 2] : 0;
      own_.store_state(arguments_.leaving.hidden, members[i % 2].slot, i / 2, d_h[i % 2][i / 2] + through_state);
    }
  }

  // The biases' gradient is the sum of the sums' gradients. Each warp writes a part.
  __device__ __forceinline__ void store_bias_part() const {
    const int part = blockIdx.y * arguments_.plan.workers * kWorkerWarps + warp_id();
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      Floats::of([&](int unit) {
        float total = d_bias_[sum][unit];
#pragma unroll
        for (int lanes = 4; lanes < kWarpThreads; lanes *= 2) total += __shfl_xor_sync(kAllLanes, total, lanes);
        return total;
      }).store(own_.sum_columns<float>(arguments_.bias_parts)[sum], lane_id() < 4 ? part : -1);
    }
  }

  const Arguments& arguments_;
  Worker<F, Pass::backward>& worker_;
  OwnUnits own_;
  SumColumns<Element> sums_;
  int swaps_ = 0;  // of this warp, which skips those where none of its sequences runs
  float d_bias_[kSums][kOctet]{};
};

template <class F>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(const __grid_constant__ Arguments arguments) {
  run_block<F, Pass::backward>(arguments, [&](auto& worker) { BackwardCells<F>(arguments, worker).run(); });
}

}  // namespace lockstep::fused::tiled
