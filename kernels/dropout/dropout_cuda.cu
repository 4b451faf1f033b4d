#include "kernels/dropout/dropout.hpp"
#include "kernels/sequence/for_each_token.cuh"

namespace lockstep {

void run_on_cuda(const Dropout& op, CudaStream& stream) {
  for_each_token(stream, "dropout", op.layout.device, [op] __device__(Index row, TokenPlace at, Index first) {
    const RandomKey token = op.key_of(at);
    for (Index col = first; col < op.to.cols; col += kTokenStride) {
      Quad values = load_quad(op.from, row, col);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) values[i] *= op.factor(token, col + i);
      store_quad(op.to, row, col, values);
    }
  });
}

}  // namespace lockstep
