#include <algorithm>

#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

// Each thread takes a strip of c, cut across its longer side, so the operand that all of them read is the smaller.
template <class Left, class Right>
void add_product(const Left& left, const Right& right, Matrix result, int threads) {
  auto c = as_eigen(result);
  const bool by_rows = c.rows() > c.cols();
  const Index cost = std::min(c.rows(), c.cols()) * left.cols() / 4;  // a multiply-add is a fraction of a cycle
  parallel_slices(std::max(c.rows(), c.cols()), cost, threads, [&](Index first, Index count) {
    const Index row = by_rows ? first : 0;
    const Index rows = by_rows ? count : c.rows();
    const Index col = by_rows ? 0 : first;
    const Index cols = by_rows ? c.cols() : count;
    c.block(row, col, rows, cols).noalias() += left.middleRows(row, rows) * right.middleCols(col, cols);
  });
}

}  // namespace

void run_on_cpu(const Gemm& op, int threads) {
  require_fp32(op.a, op.b, op.c);
  if (!op.accumulate) {
    parallel_for(op.c.rows, op.c.cols, threads, [&](Index row) {
      if (op.bias.present()) {
        row_of(op.c, row) = row_of(op.bias, 0);
      } else {
        row_of(op.c, row).setZero();
      }
    });
  }

  const auto with_left = [&](const auto& left) {
    if (op.transpose_b) return add_product(left, as_eigen(op.b).transpose(), op.c, threads);
    add_product(left, as_eigen(op.b), op.c, threads);
  };
  op.transpose_a ? with_left(as_eigen(op.a).transpose()) : with_left(as_eigen(op.a));
}

}  // namespace lockstep
