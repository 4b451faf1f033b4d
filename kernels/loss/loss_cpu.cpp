#include <cmath>

#include "kernels/loss/loss.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const MeanSquaredError& op, int threads) {
  require_fp32(op.outputs, op.targets, op.d_outputs);
  const double sum = parallel_sum(op.outputs.rows, op.outputs.cols, threads, [&](Index row) {
    const auto error = row_of(op.outputs, row) - row_of(op.targets, row);
    row_of(op.d_outputs, row) = 2 * op.scale * error;
    return error.square().sum();
  });
  *op.loss += static_cast<float>(op.scale * sum);
}

void run_on_cpu(const CrossEntropy& op, int threads) {
  require_fp32(op.outputs, op.d_outputs);
  const double sum = parallel_sum(op.outputs.rows, 8 * op.outputs.cols, threads, [&](Index row) {
    const auto logits = row_of(op.outputs, row);
    const int label = *op.targets.at<int>(row);
    const float largest = logits.maxCoeff();  // subtracted, so that exp cannot overflow
    auto gradient = row_of(op.d_outputs, row);
    gradient = (logits - largest).exp();
    const float total = gradient.sum();
    gradient *= op.scale / total;
    gradient[label] -= op.scale;
    return std::log(total) + (largest - logits[label]);
  });
  *op.loss += static_cast<float>(op.scale * sum);
}

}  // namespace lockstep
