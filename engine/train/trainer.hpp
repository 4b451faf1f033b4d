// One training step: forward, backward with the exchange beside it, and the update.
#pragma once

#include "comm/reducer.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/optimizer.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

struct TrainerOptions {
  OptimizerOptions optimizer;
  double bucket_mib = 25;  // the most that one allreduce carries
  DType gradient_type = DType::f32;
};

class Trainer {
 public:
  // `collective` is the platform's, or something that wraps it.
  Trainer(Platform& platform, Collective* collective, Model& model, const TrainerOptions& options);

  // Only queues the work. When the device gets there it writes the global loss to `loss`, which is in pinned memory.
  void step(const StepBatches& batches, Matrix loss);

  const std::vector<ParameterRange>& buckets() const { return reducer_.buckets(); }

 private:
  void forward_and_backward(const StepBatches& batches, std::size_t micro_batch);
  void contribute_nothing();

  Platform& platform_;
  Model& model_;
  Stream& compute_;
  Tensor loss_;
  Tensor wire_;
  Reducer reducer_;
  Optimizer optimizer_;
  Index steps_ = 0;
};

}  // namespace lockstep
