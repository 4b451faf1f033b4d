#include "kernels/activation/activation.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

void run_on_cuda(const Activate& op, CudaStream& stream) {
  for_each_quad(stream, "activating", op.x.rows, op.x.cols, [op] __device__(Index row, Index col) {
    Quad values = load_quad(op.x, row, col);
    for (float& value : values.values) value = activate(op.activation, value);
    store_quad(op.y, row, col, values);
  });
}

void run_on_cuda(const ActivateBackward& op, CudaStream& stream) {
  for_each_quad(stream, "an activation's backward", op.y.rows, op.y.cols, [op] __device__(Index row, Index col) {
    const Quad y = load_quad(op.y, row, col);
    Quad gradient = load_quad(op.dy, row, col);
    for (int i = 0; i < kQuad; ++i) gradient[i] *= slope_at(op.activation, y[i]);
    store_quad(op.dx, row, col, gradient);
  });
}

}  // namespace lockstep
