#include "kernels/runtime/cpu/math.hpp"
#include "kernels/synthetic/images.hpp"
#include "kernels/synthetic/synthetic.hpp"
#include "kernels/synthetic/waves.hpp"

namespace lockstep {

void run_on_cpu(const SyntheticBatch& op, int threads) {
  require_fp32(op.inputs, op.targets);
  parallel_for(op.inputs.rows, 8 * (op.inputs.cols + op.targets.cols), threads, [&](Index item) {
    const int row = static_cast<int>(item);
    const SyntheticToken token(op, row, op.layout.device.place(row));
    for (Index col = 0; col < op.inputs.cols; ++col) *op.inputs.at<float>(row, col) = token.input(col);
    if (token.target_row() < 0) return;
    for (Index col = 0; col < op.targets.cols; ++col)
      *op.targets.at<float>(token.target_row(), col) = token.target(col);
  });
}

void run_on_cpu(const NoisyImages& op, int threads) {
  require_fp32(op.inputs, op.targets);
  const Index pixels = op.size.pixels();
  parallel_for(op.inputs.rows * pixels, 64, threads, [&](Index item) {
    const Index row = item / pixels;
    op.make_pixel(row, static_cast<int>(item % pixels),
                  [row](Matrix to, Index col, float value) { *to.at<float>(row, col) = value; });
  });
}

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
