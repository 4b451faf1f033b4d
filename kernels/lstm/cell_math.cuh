// One LSTM cell's backward pass, which the stepwise and the fused kernels share.
#pragma once

#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {

// Returns the gradients of i, f, g and o before activation. d_c comes from the step after and leaves for the one
// before.
__device__ inline Quad cell_backward(Quad gates, float previous_c, float tanh_c, float d_h, float& d_c) {
  const auto [i, f, g, o] = gates.values;
  const float through_c = d_c + d_h * o * (1 - tanh_c * tanh_c);
  d_c = through_c * f;
  return {through_c * g * i * (1 - i), through_c * previous_c * f * (1 - f), through_c * i * (1 - g * g),
          d_h * tanh_c * o * (1 - o)};
}

}  // namespace lockstep
