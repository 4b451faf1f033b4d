#include <cstring>

#include "kernels/mlp/staged.hpp"

namespace lockstep {

void run_on_cpu(const BeginStagedStep& op, int /*threads*/) {
  const int first = op.staged.steps[op.progress->step].first_row;
  std::memcpy(op.inputs.data, op.staged.inputs.row_range(first, op.inputs.rows).data, op.inputs.bytes());
  std::memcpy(op.targets.data, op.staged.targets.row_range(first, op.targets.rows).data, op.targets.bytes());
  *op.loss = 0;
}

void run_on_cpu(const ReportStagedSteps& op, int /*threads*/) {
  for (Index step = 0; step < op.reported.cols; ++step) op.run(step);
}

}  // namespace lockstep
