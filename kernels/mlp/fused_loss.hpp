#pragma once

#include <cmath>
#include <cstring>

#include "kernels/mlp/fused_plan.hpp"

namespace lockstep::mlp {

// One sample's outputs in the fused MLP. Each function returns the sample's loss, before scaling, and leaves its
// gradient in the outputs' place, with zeros in the columns that pad the last Vec4.
struct OutputRow {
  Vec4* outputs;
  const Vec4* targets;
  int cols;
  float scale;

  LOCKSTEP_HOST_DEVICE float squared_error() const {
    float loss = 0;
    LOCKSTEP_NO_UNROLL
    for (int col = 0; col < cols; col += kSide) {
      Vec4 values = outputs[col / kSide];
      const Vec4 wanted = targets[col / kSide];
      for (int i = 0; i < kSide; ++i) {
        const float error = col + i < cols ? values[i] - wanted[i] : 0;
        loss += error * error;
        values[i] = 2 * scale * error;
      }
      outputs[col / kSide] = values;
    }
    return loss;
  }

  LOCKSTEP_HOST_DEVICE float cross_entropy() const {
    auto* logits = reinterpret_cast<float*>(outputs);
    int label = 0;
    memcpy(&label, targets, sizeof label);
    float largest = logits[0];  // subtracted, so that exp cannot overflow
    LOCKSTEP_NO_UNROLL
    for (int col = 1; col < cols; ++col) largest = fmaxf(largest, logits[col]);
    float total = 0;
    LOCKSTEP_NO_UNROLL
    for (int col = 0; col < cols; ++col) total += expf(logits[col] - largest);
    const float loss = logf(total) + (largest - logits[label]);
    LOCKSTEP_NO_UNROLL
    for (int col = 0; col < round_up(cols, kSide); ++col) {
      logits[col] = col < cols ? scale * (expf(logits[col] - largest) / total - (col == label ? 1.0F : 0.0F)) : 0;
    }
    return loss;
  }

  // For a row past the end of a short batch.
  LOCKSTEP_HOST_DEVICE float clear() const {
    LOCKSTEP_NO_UNROLL
    for (int col = 0; col < cols; col += kSide) outputs[col / kSide] = {};
    return 0;
  }
};

// Turns one row of the network's outputs into their gradient, and notes its loss.
LOCKSTEP_HOST_DEVICE inline void apply_loss(const FusedMlpShape& shape, const FusedPlan& plan, Vec4* memory, int depth,
                                            StepView step, int row) {
  const OutputRow output{memory + plan.layers[depth].forward.c.vec4_index(row, 0),
                         memory + step.half + plan.targets.vec4_index(row, 0), shape.layers[depth].outputs, step.scale};
  reinterpret_cast<float*>(memory + plan.row_losses)[row] = row >= step.rows ? output.clear()
                                                            : shape.labels   ? output.cross_entropy()
                                                                             : output.squared_error();
}

}  // namespace lockstep::mlp
