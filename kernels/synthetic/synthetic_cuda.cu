#include "kernels/sequence/for_each_token.cuh"
#include "kernels/synthetic/synthetic.hpp"

namespace lockstep {

void run_on_cuda(const SyntheticBatch& op, CudaStream& stream) {
  for_each_token(stream, "making a batch", op.layout.device, [op] __device__(Index row, TokenPlace at, Index first) {
    const SyntheticToken token(op, static_cast<int>(row), at);
    for (Index col = first; col < op.inputs.cols; col += kTokenStride) {
      store_quad(op.inputs, row, col,
                 {token.input(col), token.input(col + 1), token.input(col + 2), token.input(col + 3)});
    }
    if (token.target_row() < 0) return;
    for (Index col = first; col < op.targets.cols; col += kTokenStride) {
      store_quad(op.targets, token.target_row(), col,
                 {token.target(col), token.target(col + 1), token.target(col + 2), token.target(col + 3)});
    }
  });
}

}  // namespace lockstep
