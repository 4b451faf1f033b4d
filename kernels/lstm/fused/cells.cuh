// The cells that plug into the fused kernels. A cell sees one unit of one sequence: four sums, and a state in fp32.
// The kernels own everything else, so a new cell is two functions here and its sums' gates in Geometry.
#pragma once

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {

// A step's backward pass is linear in the gradients that reach it. So its coefficients can be worked out while those
// are still on their way from other blocks.
struct Derivatives {
  float h_by_state;  // of the new state
  Quad state_by_sum;
  float h_by_last_sum;  // apart from what passes through the state
  float state_by_state;

  // Returns the sums' gradients. d_state comes from the step after and leaves for the one before.
  __device__ Quad apply(float d_h, float& d_state) const {
    const float through_state = d_state + d_h * h_by_state;
    d_state = through_state * state_by_state;
    Quad d_sums = state_by_sum * through_state;
    d_sums[kSums - 1] += d_h * h_by_last_sum;
    return d_sums;
  }
};

// In both cells, forward returns h, and replaces the sums by the four values that it saves for backward.

template <class Math>
struct Lstm {
  __device__ static float forward(Quad& sums, float& c) {
    auto& [i, f, g, o] = sums.values;
    sums = {Math::sigmoid(i), Math::sigmoid(f), Math::tanh(g), Math::sigmoid(o)};
    c = f * c + i * g;
    return o * Math::tanh(c);
  }

  __device__ static Derivatives derivatives(Quad saved, float previous_c) {
    const auto [i, f, g, o] = saved.values;
    const float tanh_c = Math::tanh(f * previous_c + i * g);
    return {o * (1 - tanh_c * tanh_c),
            {g * i * (1 - i), previous_c * f * (1 - f), i * (1 - g * g), 0},
            tanh_c * o * (1 - o),
            f};
  }
};

template <class Math>
struct Gru {
  __device__ static float forward(Quad& sums, float& h) {
    auto& [r, z, n, recurrent_n] = sums.values;
    r = Math::sigmoid(r);
    z = Math::sigmoid(z);
    n = Math::tanh(n + r * recurrent_n);
    h = n + z * (h - n);
    return h;
  }

  __device__ static Derivatives derivatives(Quad saved, float previous_h) {
    const auto [r, z, n, recurrent_n] = saved.values;
    const float by_n = (1 - z) * (1 - n * n);
    return {1, {by_n * recurrent_n * r * (1 - r), (previous_h - n) * z * (1 - z), by_n, by_n * r}, 0, z};
  }
};

// Calls work(cell). The branch is the same for all threads, and costs less than compiling every kernel for each cell.
template <class Math, class Work>
__device__ __forceinline__ void with_cell(CellKind kind, const Work& work) {
  if (kind == CellKind::lstm) {
    work(Lstm<Math>{});
  } else {
    work(Gru<Math>{});
  }
}

}  // namespace lockstep::fused
