// The functions between linear layers. Each one's derivative follows from its result, so backward needs only the
// result, which the next layer keeps anyway. Both operations are bound by memory bandwidth.
#pragma once

#include <array>
#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

enum class Activation { none, relu, tanh, sigmoid };

inline constexpr std::array kActivations{Activation::none, Activation::relu, Activation::tanh, Activation::sigmoid};

constexpr const char* name_of(Activation activation) {
  return std::array{"none", "relu", "tanh", "sigmoid"}[static_cast<int>(activation)];
}

// A NaN stays a NaN, so that the loss shows it.
LOCKSTEP_HOST_DEVICE inline float activate(Activation activation, float x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::relu) return x < 0 ? 0 : x;
  return activation == Activation::tanh ? tanhf(x) : 1 / (1 + expf(-x));
}

// The derivative where the function's result was y.
LOCKSTEP_HOST_DEVICE inline float slope_at(Activation activation, float y) {
  if (activation == Activation::none) return 1;
  if (activation == Activation::relu) return y > 0 ? 1 : 0;
  return activation == Activation::tanh ? 1 - y * y : y * (1 - y);
}

// y = f(x). They may be one matrix, or differ in type.
struct Activate {
  Activation activation = Activation::none;
  ConstMatrix x;
  Matrix y;

  void validate() const { require(x.same_shape(y), "Activate: the shapes agree"); }
};

// dx = dy f'(x), from y = f(x). dx and dy may be one matrix.
struct ActivateBackward {
  Activation activation = Activation::none;
  ConstMatrix y;
  ConstMatrix dy;
  Matrix dx;

  void validate() const { require(y.same_shape(dy) && y.same_shape(dx), "ActivateBackward: the shapes agree"); }
};

void run_on_cpu(const Activate& op, int threads);
void run_on_cuda(const Activate& op, CudaStream& stream);
void run_on_cpu(const ActivateBackward& op, int threads);
void run_on_cuda(const ActivateBackward& op, CudaStream& stream);

}  // namespace lockstep
