#pragma once

#include "engine/data/batch.hpp"
#include "engine/data/source.hpp"
#include "engine/layers/context.hpp"
#include "kernels/loss/loss.hpp"

namespace lockstep {

class Loss : public Immovable {
 public:
  // Queues work that adds `scale` times the sum of the targets' losses to *loss, and writes the gradient of that term.
  virtual void evaluate(const LossPass& pass, const Context& context) const = 0;
  // As for a Layer.
  virtual bool replayable() const { return false; }

  // Adds this batch's part of the mean over `global_targets` values to *loss, and returns the gradient of the outputs.
  Tensor apply(ConstMatrix outputs, const Batch& batch, Index global_targets, float* loss, DType gradient_type,
               const Context& context) const;
};

// Cross-entropy if the targets are labels, and otherwise the loss that the data's shape names.
class StandardLoss final : public Loss {
 public:
  explicit StandardLoss(DataShape data = {}) : data_(std::move(data)) {}

  void evaluate(const LossPass& pass, const Context& context) const override;
  bool replayable() const override { return true; }

 private:
  DataShape data_;
};

}  // namespace lockstep
