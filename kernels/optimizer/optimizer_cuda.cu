#include "kernels/optimizer/optimizer.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

__device__ Quad clipped_gradients(const WeightUpdate& update, Index col) {
  const Quad gradients = load_quad(update.gradients, 0, col) * update.clipping.factor();
  bool bad = false;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) bad |= GradientAlarm::is_bad(gradients[i]);
  if (bad) update.alarm.raise();
  return gradients;
}

__device__ void store_weights(const WeightUpdate& update, Index col, Quad weights) {
  store_quad(update.weights, 0, col, weights);
  if (update.rounded_weights.present()) store_quad(update.rounded_weights, 0, col, weights);
}

}  // namespace

void run_on_cuda(const CheckNorm& op, CudaStream& stream) {
  for_each_element(stream, "checking the gradient's norm", 1, 1, [op] __device__(Index, Index) { op.apply(); });
}

void run_on_cuda(const SgdStep& op, CudaStream& stream) {
  for_each_quad(stream, "SGD", 1, op.update.weights.cols, [op] __device__(Index /*row*/, Index col) {
    if (overflowed(op.update.unless_overflowed)) return;
    Quad weights = load_quad(op.update.weights, 0, col);
    const Quad gradients = clipped_gradients(op.update, col);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) op.apply(weights[i], gradients[i]);
    store_weights(op.update, col, weights);
  });
}

void run_on_cuda(const AdamStep& op, CudaStream& stream) {
  const AdamRule by_step(op);
  for_each_quad(stream, "Adam", 1, op.update.weights.cols, [op, by_step] __device__(Index /*row*/, Index col) {
    if (overflowed(op.update.unless_overflowed)) return;
    Quad weights = load_quad(op.update.weights, 0, col);
    const AdamRule rule = by_step.with_bias_of(op);
    Quad mean = load_quad(op.mean, 0, col);
    Quad mean_square = load_quad(op.mean_square, 0, col);
    const Quad gradients = clipped_gradients(op.update, col);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) rule.apply(weights[i], gradients[i], mean[i], mean_square[i]);
    store_quad(op.mean, 0, col, mean);
    store_quad(op.mean_square, 0, col, mean_square);
    store_weights(op.update, col, weights);
  });
}

}  // namespace lockstep
