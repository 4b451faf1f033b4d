// One training step: forward, backward with the exchange beside it, and the update.
#pragma once

#include "comm/exchange/reducer.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

// The stepper that serves any model, with a launch for each operation.
class Trainer final : public Stepper {
 public:
  Trainer(Platform& platform, Model& model, const StepperPlan& plan);

  QueuedSteps queue(Matrix losses) override;
  Optimizer& optimizer() override { return optimizer_; }
  std::vector<ParameterRange> buckets() const override { return reducer_.buckets(); }

 private:
  void step(const StepBatches& batches, Matrix loss);
  void forward_and_backward(const StepBatches& batches, std::size_t micro_batch);
  void contribute_nothing();

  Platform& platform_;
  Model& model_;
  TrainerMistakes mistakes_;
  Stream& compute_;
  Tensor loss_;
  Tensor wire_;
  Reducer reducer_;
  Optimizer optimizer_;
  Loader loader_;
};

}  // namespace lockstep
