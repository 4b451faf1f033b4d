#include "kernels/dropout/dropout.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const Dropout& op, int threads) {
  require_fp32(op.from, op.to);
  parallel_for(op.to.rows, 4 * op.to.cols, threads, [&](Index row) {
    const Dropout local = op;  // a copy cannot alias `to`, which lets the compiler vectorise the loop
    const RandomKey token = op.key_of(op.layout.device.place(static_cast<int>(row)));
    const float* from = op.from.at<float>(row);
    float* to = op.to.at<float>(row);
    for (Index col = 0; col < local.to.cols; ++col) to[col] = from[col] * local.factor(token, col);
  });
}

}  // namespace lockstep
