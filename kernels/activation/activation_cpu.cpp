#include "kernels/activation/activation.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const Activate& op, int threads) {
  require_fp32(op.x, op.y);
  parallel_for(op.x.rows, op.x.cols, threads, [&](Index row) {
    const auto x = row_of(op.x, row);
    auto y = row_of(op.y, row);
    switch (op.activation) {
      case Activation::none: y = x; break;
      case Activation::relu: y = x.unaryExpr([](float value) { return activate(Activation::relu, value); }); break;
      case Activation::tanh: y = x.tanh(); break;
      case Activation::sigmoid: y = x.logistic(); break;
    }
  });
}

void run_on_cpu(const ActivateBackward& op, int threads) {
  require_fp32(op.y, op.dy, op.dx);
  parallel_for(op.y.rows, op.y.cols, threads, [&, activation = op.activation](Index row) {
    const float* y = op.y.at<float>(row);
    const float* dy = op.dy.at<float>(row);
    float* dx = op.dx.at<float>(row);
    for (Index col = 0; col < op.y.cols; ++col) {
      // A ReLU selects. As a product with 0 or 1 it compiles to a branch, which is mispredicted half the time.
      const float passed = dy[col];
      const float selected = y[col] > 0 ? passed : 0;
      dx[col] = activation == Activation::relu ? selected : passed * slope_at(activation, y[col]);
    }
  });
}

}  // namespace lockstep
