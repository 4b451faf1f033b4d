#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "kernels/loss/loss.hpp"
#include "kernels/loss/regression.hpp"
#include "kernels/reduce/sum.cuh"

namespace lockstep {

void run_on_cuda(const MeanSquaredError& op, CudaStream& stream) {
  const SumTarget loss{.total = op.loss, .scale = op.scale, .accumulate = true};
  sum_quads(stream, "mean squared error", op.outputs.rows, op.outputs.cols, loss,
            [op] __device__(Index row, Index col) {
              const Quad error = load_quad(op.outputs, row, col) + load_quad(op.targets, row, col) * -1;
              store_quad(op.d_outputs, row, col, error * (2 * op.scale));
              return sum_of_squares(error);
            });
}

void run_on_cuda(const RegressionLoss& op, CudaStream& stream) {
  const SumTarget loss{.total = op.loss, .accumulate = true};
  sum_elements(stream, "regression loss", op.outputs.rows, op.outputs.cols, loss,
               [op] __device__(Index row, Index col) {
                 const RegressionLoss::Term term = op.term(row, col);
                 store(op.d_outputs, row, col, term.gradient);
                 return term.loss;
               });
}

// A warp takes a row. Its three sweeps over the row hit the L1 cache after the first.
void run_on_cuda(const CrossEntropy& op, CudaStream& stream) {
  namespace cg = cooperative_groups;
  const SumTarget loss{.total = op.loss, .scale = op.scale, .accumulate = true};
  sum_elements(stream, "cross-entropy", op.outputs.rows, kWarpThreads, loss, [op] __device__(Index row, Index lane) {
    const auto warp = cg::tiled_partition<kWarpThreads>(cg::this_thread_block());
    const float* logits = op.outputs.at<float>(row);
    const int label = *op.targets.at<int>(row);
    const float share = label < 0 ? 0.0F : op.share();

    float largest = -INFINITY;  // subtracted, so that exp cannot overflow
    for (Index col = lane; col < op.outputs.cols; col += kWarpThreads) largest = fmaxf(largest, logits[col]);
    largest = cg::reduce(warp, largest, cg::greater<float>());

    float total = 0;
    for (Index col = lane; col < op.outputs.cols; col += kWarpThreads) total += expf(logits[col] - largest);
    total = cg::reduce(warp, total, cg::plus<float>());

    for (Index col = lane; col < op.outputs.cols; col += kWarpThreads) {
      store(op.d_outputs, row, col,
            op.scale * share * (expf(logits[col] - largest) / total - (col == label ? 1.0F : 0.0F)));
    }
    return lane == 0 && label >= 0 ? share * (logf(total) + (largest - logits[label])) : 0.0F;
  });
}

}  // namespace lockstep
