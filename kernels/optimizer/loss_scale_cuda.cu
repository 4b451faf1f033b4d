#include "kernels/optimizer/loss_scale.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

void run_on_cuda(const AdjustLossScale& op, CudaStream& stream) {
  for_each_element(stream, "adjusting the loss scale", 1, 1, [op] __device__(Index, Index) { op.apply(); });
}

void run_on_cuda(const Rescale& op, CudaStream& stream) {
  for_each_quad(stream, "applying the loss scale", op.to.rows, op.to.cols, [op] __device__(Index row, Index col) {
    store_quad(op.to, row, col, load_quad(op.from, row, col) * op.factor());
  });
}

void run_on_cuda(const RollBack& op, CudaStream& stream) {
  for_each_quad(stream, "undoing a skipped step", op.values.rows, op.values.cols,
                [op] __device__(Index row, Index col) {
                  if (overflowed(op.squared_norm)) store_quad(op.values, row, col, load_quad(op.before, row, col));
                });
}

}  // namespace lockstep
