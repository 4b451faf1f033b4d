#include <span>

#include "kernels/low_rank/low_rank.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

void orthonormalize_on_cpu(Eigen::Map<RowMajorFloats> p) {
  const auto rank = static_cast<int>(p.rows());
  Orthonormalizer orthonormalizer{};
  for (int i = 0; i < rank; ++i) {
    for (int j = 0; j <= i; ++j) orthonormalizer.lower[i][j] = p.row(i).cast<double>().dot(p.row(j).cast<double>());
  }
  orthonormalizer.factor(rank);
  for (Index row = 0; row < p.cols(); ++row)
    orthonormalizer.apply<kLargestLowRank>(&p(0, row), static_cast<int>(p.cols()), rank);
}

void run_stage_on_cpu(LowRankStage stage, int rank, const LowRankMatrix& matrix) {
  using Mapped = Eigen::Map<RowMajorFloats>;
  Mapped gradient(matrix.gradient, matrix.rows, matrix.cols);
  Mapped error(matrix.error, matrix.rows, matrix.cols);
  Mapped p(matrix.p, rank, matrix.rows);
  Mapped q(matrix.q, rank, matrix.cols);
  Mapped own_q(matrix.own_q, rank, matrix.cols);
  switch (stage) {
    case LowRankStage::project:
      error += gradient;
      p.noalias() = Mapped(matrix.last_q, rank, matrix.cols) * error.transpose();
      break;
    case LowRankStage::factorize:
      orthonormalize_on_cpu(p);
      q.noalias() = p * error;
      own_q = q;
      break;
    case LowRankStage::reconstruct:
      gradient.noalias() = p.transpose() * q;
      error.noalias() -= p.transpose() * own_q;
      for (Index i = 0; i < q.size(); ++i) keep_for_next_step(matrix.last_q[i], matrix.q[i]);
      break;
  }
}

}  // namespace

// A thread takes whole matrices, so the result does not depend on the number of threads.
void run_on_cpu(const LowRankStep& op, int threads) {
  const Index cost = Index{op.matrices[0].rows} * op.matrices[0].cols * op.rank / 4;
  parallel_for(op.count, cost, threads, [&](Index index) { run_stage_on_cpu(op.stage, op.rank, op.matrices[index]); });
}

}  // namespace lockstep
