#include "kernels/runtime/cpu_math.hpp"
#include "kernels/synthetic/synthetic.hpp"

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

}  // namespace lockstep
