#include "kernels/runtime/cuda/elementwise.cuh"
#include "kernels/waves/waves.hpp"

namespace lockstep {

// Each thread takes one element: rows are short, and the sine costs more than the store.
void run_on_cuda(const WaveBatch& op, CudaStream& stream) {
  for_each_element(stream, "making waves", op.inputs.rows, op.inputs.cols, [op] __device__(Index row, Index col) {
    const TokenPlace at = op.layout.device.place(static_cast<int>(row));
    const RandomKey sample = op.key.child(op.layout.device.ids[at.slot]);
    const float value = op.value(sample, sample.child(at.step), at.step, col);
    store(op.inputs, row, col, value);
    store(op.targets, row, col, value);
  });
}

}  // namespace lockstep
