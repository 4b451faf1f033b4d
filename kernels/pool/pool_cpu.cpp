#include "kernels/pool/pool.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const Pool& op, int threads) {
  require_fp32(op.steps, op.pooled);
  const PackedIndex& index = op.layout.device;
  parallel_for(index.sequences, index.steps * op.steps.cols, threads, [&](Index sequence) {
    const int slot = static_cast<int>(sequence);
    const int length = index.lengths[slot];
    auto pooled = row_of(op.pooled, slot);
    if (op.pooling == Pooling::last) {
      pooled = row_of(op.steps, index.row(slot, 0));
      pooled.head(op.forward_cols) = row_of(op.steps, index.row(slot, length - 1), 0, op.forward_cols);
      return;
    }
    pooled.setZero();
    for (int step = 0; step < length; ++step) pooled += row_of(op.steps, index.row(slot, step));
    pooled /= static_cast<float>(length);
  });
}

void run_on_cpu(const PoolBackward& op, int threads) {
  require_fp32(op.d_pooled, op.d_steps);
  const PackedIndex& index = op.layout.device;
  const Index reverse_cols = op.d_steps.cols - op.forward_cols;
  parallel_for(index.tokens, op.d_steps.cols, threads, [&](Index row) {
    const auto [slot, step] = index.place(static_cast<int>(row));
    auto d_step = row_of(op.d_steps, row);
    d_step = row_of(op.d_pooled, slot);
    d_step.head(op.forward_cols) *= pooling_weight(op.pooling, false, step, index.lengths[slot]);
    d_step.tail(reverse_cols) *= pooling_weight(op.pooling, true, step, index.lengths[slot]);
  });
}

}  // namespace lockstep
