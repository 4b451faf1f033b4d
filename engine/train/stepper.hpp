// A way to queue training steps. Trainer is the one that serves every model; a model may bring faster ones of its own.
#pragma once

#include <functional>

#include "engine/train/optimizer.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// Ways to train badly, to show what each costs.
struct TrainerMistakes {
  bool no_overlap = false;
  bool forward_only = false;
  double delay_ms = 0;  // added to each step of this rank
};

struct TrainerOptions {
  OptimizerOptions optimizer;
  std::optional<double> bucket_mib;  // see plan_buckets
  DType gradient_type = DType::f32;
  TrainerMistakes mistakes;
};

std::vector<ParameterRange> buckets_for(const ParameterStore& parameters, const TrainerOptions& options);

// A stepper takes all of this from its plan, not from the platform: the diagnosis replays steps with other plans.
struct StepperPlan {
  SampleSource* source = nullptr;
  Transport* transport = nullptr;  // null if nothing is exchanged
  LoaderPlan loading;
  TrainerOptions options;
};

struct QueuedSteps {
  std::vector<Index> tokens;  // of each step, over all ranks
  ShareWork work;             // this rank's, summed over the steps
};

// How the time in spans of Activity::whole_steps divides. The shares add up to 1.
struct PhaseShares {
  double input = 0;
  double forward = 1;
  double backward = 0;
  double optimizer = 0;
};

class Stepper : public Immovable {
 public:
  virtual Index most_at_once() const { return 1; }
  // Queues the next steps, one for each column of `losses`, which is in pinned memory. When the device gets there it
  // writes each step's global loss.
  virtual QueuedSteps queue(Matrix losses) = 0;

  virtual Optimizer& optimizer() = 0;
  virtual std::vector<ParameterRange> buckets() const = 0;
  // Measured. Called once, after the last step; it may use the device, but leaves the weights as they are.
  virtual PhaseShares phase_shares() { return {}; }
};

using StepperFactory = std::function<std::unique_ptr<Stepper>(const StepperPlan&)>;

// What a run that did not use its model's fastest kernel could have used. The diagnosis times it, and may advise it.
struct FasterKernel {
  std::vector<std::string> flags;
  StepperFactory make_stepper;  // optional
};

}  // namespace lockstep
