#pragma once

#include "engine/train/stepper.hpp"

namespace lockstep {

// Trains any model one step at a time, with a launch for each operation. Every rank takes the same number of steps.
class Session final : public Stepper {
 public:
  // It starts at the source's first batch, and never runs out.
  Session(Platform& platform, Model& model, SampleSource& source, const TrainerOptions& options = {});
  Session(Platform& platform, Model& model, const StepperPlan& plan);

  // Queues forward, backward with the exchange beside it, and the update. It does not wait for a GPU.
  QueuedSteps step();
  // Waits for the device, and returns the last step's mean loss over all ranks.
  float last_loss() const;

  QueuedSteps queue(Matrix losses) override;

 private:
  void submit_gradients(int layer);
  void contribute_nothing();

  Loader loader_;
  std::vector<bool> has_gradients_;  // by layer, in this step
  int unsubmitted_ = 0;              // the layers with lower numbers have not been submitted
};

}  // namespace lockstep
