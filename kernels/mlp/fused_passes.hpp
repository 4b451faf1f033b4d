// Forward and backward of any network that fits: a product at a time, with a barrier after each.
//
// Rows and columns that only pad a tile get a gradient of zero, so they never reach a weight.
#pragma once

#include "kernels/mlp/fused_loss.hpp"

namespace lockstep::mlp {

// One branch for all four values.
LOCKSTEP_HOST_DEVICE inline void activate(Activation activation, Vec4& values) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) {
    for (float& value : values.values) value = lockstep::activate(Activation::relu, value);
  } else {
    for (float& value : values.values) value = lockstep::activate(activation, value);
  }
}

LOCKSTEP_HOST_DEVICE inline void apply_slopes(Activation activation, const Vec4& activated, Vec4& gradient) {
  if (activation == Activation::none) return;
  const Vec4 results = activated;
  for (int i = 0; i < kSide; ++i) gradient[i] *= slope_at(activation, results[i]);
}

template <class Team>
struct TiledPasses {
  const FusedMlpShape& shape;
  const FusedPlan& plan;
  Vec4* memory;

  // Leaves each row's loss and the gradients in the memory. Returns the ticks that backward took.
  LOCKSTEP_HOST_DEVICE auto run(StepView step) const {
    for (int depth = 0; depth < shape.depth; ++depth) forward(depth, step);
    LOCKSTEP_NO_UNROLL
    for (int row = Team::thread(); row < round_up(shape.batch, kSide); row += Team::kSize) {
      apply_loss(shape, plan, memory, shape.depth - 1, step, row);
    }
    Team::sync();
    const auto began = Team::now();
    for (int depth = shape.depth - 1; depth >= 0; --depth) backward(depth, step);
    return Team::now() - began;
  }

  LOCKSTEP_HOST_DEVICE void forward(int depth, StepView step) const {
    Product product = plan.layers[depth].forward;
    if (depth == 0) product.a.begin += step.half;
    const Activation activation = depth + 1 < shape.depth ? shape.activation : Activation::none;
    const int outputs = shape.layers[depth].outputs;
    multiply<false, true, Team>(memory, product, [&](Vec4& output, int col, Vec4 sums) {
      activate(activation, sums);
      if (col + kSide > outputs) {
        for (int i = 0; i < kSide; ++i) sums[i] = col + i < outputs ? sums[i] : col + i == outputs ? 1 : 0;
      }
      output = sums;
    });
    Team::sync();
  }

  LOCKSTEP_HOST_DEVICE void backward(int depth, StepView step) const {
    Product product = plan.layers[depth].d_weights;
    if (depth == 0) product.b.begin += step.half;
    multiply<true, false, Team>(memory, product, [](Vec4& gradient, int /*col*/, Vec4 sums) { gradient = sums; });
    Team::sync();
    if (depth == 0) return;

    const Activation activation = shape.activation;
    const int inputs = shape.layers[depth].inputs;
    multiply<false, false, Team>(memory, plan.layers[depth].d_input, [&](Vec4& input, int col, Vec4 sums) {
      apply_slopes(activation, input, sums);
      if (col + kSide > inputs) {
        for (int i = 0; i < kSide; ++i) sums[i] = col + i < inputs ? sums[i] : 0;
      }
      input = sums;
    });
    Team::sync();
  }
};

}  // namespace lockstep::mlp
