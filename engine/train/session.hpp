#pragma once

#include "engine/train/step_graph.hpp"

namespace lockstep {

// Trains any model one step at a time, with a launch for each operation or, if the step is small, a graph for its
// passes. Every rank takes the same number of steps.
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
  void allow_late_updates() override;

 private:
  void queue_passes(const StepBatches& batches, Context context, bool exchanges);
  void submit_gradients(int layer);
  void contribute_nothing();
  void submit_all_gradients();

  Loader loader_;
  std::optional<StepGraph> graph_;
  bool has_background_ = false;
  std::vector<bool> has_gradients_;  // by layer, in this step
  int unsubmitted_ = 0;              // the layers with lower numbers have not been submitted
};

}  // namespace lockstep
