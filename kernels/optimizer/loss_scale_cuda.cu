#include "kernels/optimizer/loss_scale.hpp"
#include "kernels/reduce/sum.cuh"

namespace lockstep {

void run_on_cuda(const AdjustLossScale& op, CudaStream& stream) {
  for_each_element(stream, "adjusting the loss scale", 1, 1, [op] __device__(Index, Index) { op.apply(); });
}

void run_on_cuda(const Rescale& op, CudaStream& stream) {
  const auto rescale = [op] __device__(Index row, Index col) {
    const Quad result = load_quad(op.from, row, col) * op.factor();
    store_quad(op.to, row, col, result);
    return sum_of_squares(result);
  };
  constexpr const char* kName = "applying the loss scale";
  if (op.squared_norm == nullptr) return for_each_quad(stream, kName, op.to.rows, op.to.cols, rescale);
  sum_quads(stream, kName, op.to.rows, op.to.cols, {.total = op.squared_norm}, rescale);
}

void run_on_cuda(const RollBack& op, CudaStream& stream) {
  for_each_quad(stream, "undoing a skipped step", op.values.rows, op.values.cols,
                [op] __device__(Index row, Index col) {
                  if (overflowed(op.squared_norm)) store_quad(op.values, row, col, load_quad(op.before, row, col));
                });
}

}  // namespace lockstep
