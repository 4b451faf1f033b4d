#include "kernels/convert/convert.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

void run_on_cuda(const Convert& op, CudaStream& stream) {
  for_each_quad(stream, "converting", op.to.rows, op.to.cols, [op] __device__(Index row, Index col) {
    const Quad values = load_quad(op.from, row, col);
    store_quad(op.to, row, col, op.accumulate ? values + load_quad(op.to, row, col) : values);
  });
}

}  // namespace lockstep
