// A way to queue training steps. Session is the one that serves every model; a model may bring faster ones of its own.
#pragma once

#include <functional>

#include "engine/layers/background.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/optimizer.hpp"
#include "engine/train/platform.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

// When a Session queues a step's passes as a graph. None does for a model with a part that cannot be replayed.
enum class GraphUse {
  automatic,  // on a GPU, for small steps
  never,
  always,
};

struct TrainerOptions {
  OptimizerOptions optimizer;
  std::optional<double> bucket_mib;  // see plan_buckets
  DType gradient_type = DType::f32;
  ExchangeFactory make_exchange = make_chosen_exchange;
  ExchangeOptions exchange;
  GraphUse graphs = GraphUse::automatic;
};

std::vector<ParameterRange> buckets_for(const ParameterStore& parameters, const TrainerOptions& options);

// A stepper takes all of this from its plan, not from the platform: the diagnosis replays steps with other plans.
struct StepperPlan {
  SampleSource* source = nullptr;
  Transport* transport = nullptr;  // null if nothing is exchanged
  LoaderPlan loading;
  TrainerOptions options;
  std::optional<Setting> needs_eager_steps;  // a setting that a graph or a fused kernel would bypass
};

struct QueuedSteps {
  std::vector<Index> tokens;  // of each step, over all ranks
  ShareWork work;             // this rank's, summed over the steps
  bool as_graph = false;      // a Session queued the passes as one
};

// How the time in spans of Activity::whole_steps divides. The shares add up to 1.
struct PhaseShares {
  double input = 0;
  double forward = 1;
  double backward = 0;
  double optimizer = 0;
};

// The exchange and the optimizer are set up here, for every kind of step.
class Stepper : public Immovable {
 public:
  ~Stepper() override;

  virtual Index most_at_once() const { return 1; }
  // Queues the next steps, one for each column of `losses`, which is in pinned memory. When the device gets there it
  // writes each step's global loss.
  virtual QueuedSteps queue(Matrix losses) = 0;

  // Every rank calls this between steps before it reads the model's fp32 weights, as a sharded exchange leaves them
  // spread over the ranks. It only queues work.
  void gather_weights();
  // Lets a step leave part of its update to the next, until gather_weights() is called.
  virtual void allow_late_updates() {}

  // Device memory that its streams keep for their kernels.
  std::size_t workspace_bytes() const { return compute_.workspace_bytes() + background_.workspace_bytes(); }
  Optimizer& optimizer() { return *optimizer_; }
  const ExchangeDescription& exchange() const { return description_; }
  const std::vector<ParameterRange>& buckets() const { return buckets_; }
  // Measured. Called once, after the last step; it may use the device, but leaves the weights as they are.
  virtual PhaseShares phase_shares() { return {}; }

 protected:
  Stepper(Platform& platform, Model& model, const StepperPlan& plan);

  float* loss() const { return loss_.view().at<float>(); }
  // Runs forward, adds the batch's part to the loss, and leaves the gradient of the outputs in the pass's dy.
  LayerPass forward_with_loss(const Batch& batch, Index global_targets, const Context& context) const;

  Platform& platform_;
  Model& model_;
  Stream& compute_;
  Tensor loss_;
  std::vector<Tensor> exchange_memory_;
  std::unique_ptr<Exchange> exchange_;

 private:
  std::vector<ParameterRange> buckets_;
  ExchangeDescription description_;
  std::unique_ptr<Optimizer> optimizer_;

 protected:
  BackgroundWork background_;  // its jobs use all of the above
};

using StepperFactory = std::function<std::unique_ptr<Stepper>(const StepperPlan&)>;

}  // namespace lockstep
