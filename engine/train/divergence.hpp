// Notices a loss, a gradient or weights that are not finite, and finds the samples behind them. All ranks hold the same
// sums, so all notice at the same step without talking.
#pragma once

#include "engine/layers/model.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

class NotFinite : public SharedFailure {
 public:
  NotFinite(const std::string& message, Index at_step) : SharedFailure(message, kExitFailure), step(at_step) {}

  Index step;  // from 1
};

// Listens to the optimizer's alarm for as long as it lives.
class DivergenceCheck : public Immovable {
 public:
  DivergenceCheck(Platform& platform, Optimizer& optimizer);
  ~DivergenceCheck() override { optimizer_.set_alarm(nullptr); }

  // For each step in order, once the device has ended it.
  bool is_sound(Index step, double loss) const;
  NotFinite failure(Index step, double loss) const;
  // No loss follows the last update to show that it went wrong. This waits for the device, and throws NotFinite.
  void check_weights(const ParameterStore& parameters, Index step) const;

 private:
  Platform& platform_;
  Optimizer& optimizer_;
  Buffer first_bad_update_;
};

// A sentence that names the samples at fault, or else those of the step, and a remedy. It communicates, and overwrites
// the weights. No loader may be using the plan's source.
std::string blame_samples(Platform& platform, Model& model, const StepperPlan& plan, Index step);

}  // namespace lockstep
