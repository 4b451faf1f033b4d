#include <cmath>

#include "kernels/loss/loss.hpp"
#include "kernels/loss/regression.hpp"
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

void run_on_cpu(const RegressionLoss& op, int threads) {
  require_fp32(op.outputs, op.d_outputs);
  *op.loss += static_cast<float>(parallel_sum(op.outputs.rows, 8 * op.outputs.cols, threads, [&](Index row) {
    double sum = 0;
    for (Index col = 0; col < op.outputs.cols; ++col) {
      const RegressionLoss::Term term = op.term(row, col);
      *op.d_outputs.at<float>(row, col) = term.gradient;
      sum += term.loss;
    }
    return sum;
  }));
}

void run_on_cpu(const CrossEntropy& op, int threads) {
  require_fp32(op.outputs, op.d_outputs);
  const float scale = op.scale * op.share();
  const double sum = parallel_sum(op.outputs.rows, 8 * op.outputs.cols, threads, [&](Index row) {
    const auto logits = row_of(op.outputs, row);
    const int label = *op.targets.at<int>(row);
    auto gradient = row_of(op.d_outputs, row);
    if (label < 0) {
      gradient.setZero();
      return 0.0F;
    }
    const float largest = logits.maxCoeff();  // subtracted, so that exp cannot overflow
    gradient = (logits - largest).exp();
    const float total = gradient.sum();
    gradient *= scale / total;
    gradient[label] -= scale;
    return std::log(total) + (largest - logits[label]);
  });
  *op.loss += static_cast<float>(scale * sum);
}

}  // namespace lockstep
