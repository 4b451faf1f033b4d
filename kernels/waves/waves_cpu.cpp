#include "kernels/runtime/cpu/math.hpp"
#include "kernels/waves/waves.hpp"

namespace lockstep {

void run_on_cpu(const WaveBatch& op, int threads) {
  require_fp32(op.inputs, op.targets);
  parallel_for(op.inputs.rows, 32 * op.inputs.cols, threads, [&](Index row) {
    const auto [slot, step] = op.layout.device.place(static_cast<int>(row));
    const RandomKey sample = op.key.child(op.layout.device.ids[slot]);
    const RandomKey token = sample.child(step);
    for (Index col = 0; col < op.inputs.cols; ++col)
      *op.inputs.at<float>(row, col) = op.value(sample, token, step, col);
    row_of(op.targets, row) = row_of(op.inputs, row);
  });
}

}  // namespace lockstep
