#pragma once

#include "engine/layers/context.hpp"

namespace lockstep {

// The arguments of a loss for one micro-batch. All of them are on the device.
struct LossPass {
  ConstMatrix outputs;  // fp32, a row a target
  ConstMatrix targets;  // fp32 values, or one column of i32 labels
  float scale = 1;      // one over the number of target values on all ranks
  float* loss = nullptr;
  Matrix d_outputs;  // in the operand type or fp32
};

class Loss : public Immovable {
 public:
  // Queues work that adds `scale` times the sum of the targets' losses to *loss, and writes the gradient of that term.
  virtual void evaluate(const LossPass& pass, const Context& context) const = 0;

  // Adds this batch's part of the mean over `global_targets` rows to *loss, and returns the gradient of the outputs.
  Tensor apply(ConstMatrix outputs, ConstMatrix targets, Index global_targets, float* loss, DType gradient_type,
               const Context& context) const;
};

// Cross-entropy if the targets are labels, and otherwise the mean squared error.
class StandardLoss final : public Loss {
 public:
  void evaluate(const LossPass& pass, const Context& context) const override;
};

}  // namespace lockstep
