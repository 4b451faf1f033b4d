// Where everything lies in the fused MLP's memory. The host works this out, so the kernel only reads it.
#pragma once

#include "kernels/mlp/fused.hpp"
#include "kernels/mlp/tiles.hpp"

namespace lockstep::mlp {

constexpr int kLanes = 32;
constexpr int kWarps = 8;
constexpr int kBlockSize = kWarps * kLanes;

// A layer's input has one more column, of ones, and its weights have the bias as one more column. Then the bias needs
// no code: the forward product adds it, and the product for the weights' gradient gives its gradient too.
struct LayerPlan {
  Product forward;    // output = input weights^T
  Product d_weights;  // gradient = d_output^T input
  Product d_input;    // d_input = d_output weights, in the input's place
};

struct FusedPlan {
  FusedPlan(const FusedMlpShape& shape, int threads);

  std::size_t bytes() const { return size * sizeof(Vec4); }

  bool narrow = false;  // whether NarrowPasses serves it
  LayerPlan layers[FusedMlpShape::kMostLayers];
  // The weights come first. The gradients and Adam's two moments follow, each laid out alike and this much further on.
  int parameters = 0;
  // The inputs and targets are there twice, this far apart: the next batch arrives while a step runs.
  int batch_pitch = 0;
  Tiled inputs;
  Tiled targets;
  Divisor input_cols;
  Divisor target_cols;
  int warp_gradients = 0;  // if narrow: each warp's part of the gradients, laid out like the weights
  int row_losses = 0;
  int squares = 0;  // each thread's sum of the gradient's squares
  int size = 0;
};

// What forward and backward need to know of a step.
struct StepView {
  int rows = 0;
  float scale = 0;  // of the loss
  int half = 0;     // 0 or the plan's batch_pitch: where this step's batch lies
};

// One update's scalars.
struct UpdateRule {
  SgdStep sgd;
  AdamRule adam;

  LOCKSTEP_HOST_DEVICE static UpdateRule of(const FusedMlpSteps& op, Index step) {
    const Index update = op.first_update + step;
    WeightUpdate scalars;
    scalars.learning_rate = static_cast<float>(op.learning_rate * op.schedule.factor(update));
    scalars.weight_decay = op.weight_decay;
    return {SgdStep{scalars}, AdamRule(AdamStep{scalars, {}, {}, op.decoupled, update})};
  }
};

}  // namespace lockstep::mlp
