#include "kernels/gather/gather.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

void run_on_cuda(const GatherRows& op, CudaStream& stream) {
  for_each_quad(stream, "gathering rows", op.to.rows, op.to.cols, [op] __device__(Index row, Index col) {
    store_quad(op.to, row, col, load_quad(op.from, op.ids[row], col));
  });
}

}  // namespace lockstep
