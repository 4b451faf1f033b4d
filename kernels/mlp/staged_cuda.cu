#include "kernels/mlp/staged.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

void run_on_cuda(const BeginStagedStep& op, CudaStream& stream) {
  const Index cols = std::max(op.inputs.cols, op.targets.cols);
  for_each_element(stream, "taking a staged batch", op.inputs.rows, cols, [op] __device__(Index row, Index col) {
    const Index from = op.staged.steps[op.progress->step].first_row + row;
    if (col < op.inputs.cols) store(op.inputs, row, col, load(op.staged.inputs, from, col));
    if (col < op.targets.cols) *op.targets.at<int>(row, col) = *op.staged.targets.at<int>(from, col);  // as bits
    if (row + col == 0) *op.loss = 0;
  });
}

void run_on_cuda(const EndStagedStep& op, CudaStream& stream) {
  for_each_element(stream, "logging a loss", 1, 1, [op] __device__(Index /*row*/, Index /*col*/) { op.run(); });
}

void run_on_cuda(const ReportStagedSteps& op, CudaStream& stream) {
  for_each_element(stream, "reporting losses", 1, op.reported.cols,
                   [op] __device__(Index /*row*/, Index step) { op.run(step); });
}

}  // namespace lockstep
