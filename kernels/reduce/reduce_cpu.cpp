#include <algorithm>

#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const ColumnSum& op, int threads) {
  require_fp32(op.values);
  parallel_slices(op.values.cols, op.values.rows, threads, [&](Index first, Index count) {
    auto sums = row_of(op.sums, 0, first, count);
    if (!op.accumulate) sums.setZero();
    for (Index row = 0; row < op.values.rows; ++row) sums += row_of(op.values, row, first, count);
  });
}

void run_on_cpu(const SumOfSquares& op, int threads) {
  require_fp32(op.values);
  constexpr Index kPiece = 4096;
  *op.total = static_cast<float>(parallel_sum(ceil_div(op.values.cols, kPiece), kPiece, threads, [&](Index piece) {
    return row_of(op.values, 0, piece * kPiece, std::min(kPiece, op.values.cols - piece * kPiece)).square().sum();
  }));
}

}  // namespace lockstep
