#include "kernels/convert/convert.hpp"
#include "kernels/optimizer/loss_scale.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const Rescale& op, int threads) {
  require_fp32(op.from, op.to);
  const float factor = op.factor();
  parallel_slices(op.to.cols, op.to.rows, threads, [&](Index first, Index count) {
    for (Index row = 0; row < op.to.rows; ++row)
      row_of(op.to, row, first, count) = factor * row_of(op.from, row, first, count);
  });
  if (op.squared_norm != nullptr) run_on_cpu(SumOfSquares{op.to, op.squared_norm}, threads);
}

void run_on_cpu(const RollBack& op, int threads) {
  if (overflowed(op.squared_norm)) run_on_cpu(Convert{.from = op.before, .to = op.values}, threads);
}

}  // namespace lockstep
