#pragma once

#include <optional>

#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"
#include "kernels/optimizer/schedule.hpp"

namespace lockstep {

enum class OptimizerKind { sgd, adam, adamw };

constexpr const char* name_of(OptimizerKind kind) {
  return kind == OptimizerKind::sgd ? "sgd" : kind == OptimizerKind::adam ? "adam" : "adamw";
}

// The defaults are PyTorch's.
struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adam;
  float learning_rate = 1e-3F;
  std::optional<float> weight_decay;  // 0.01 for AdamW, else 0
  std::optional<float> clip;          // the largest norm of the whole gradient
  Schedule schedule;

  float decay() const { return weight_decay.value_or(kind == OptimizerKind::adamw ? 0.01F : 0.0F); }
  // Updates count from 1.
  float learning_rate_at(Index update) const { return static_cast<float>(learning_rate * schedule.factor(update)); }
};

class Optimizer {
 public:
  Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context);

  // The gradients must already be summed over the ranks.
  void update(Stream& stream);

  const OptimizerOptions& options() const { return options_; }
  // Adam's moments: fp32 rows laid out like the weights. SGD has none.
  Matrix mean() const { return mean_; }
  Matrix mean_square() const { return mean_square_; }
  // How many updates have been queued since the start of training, those before a resume included.
  Index updates() const { return updates_; }
  // Counts updates that were made elsewhere: by a stepper's own kernel, or before a checkpoint.
  void advance(Index updates) { updates_ += updates; }
  // Where update() has the device note the first gradient that is not finite. See GradientAlarm.
  void set_alarm(Index* first_bad_update) { first_bad_update_ = first_bad_update; }
  Index* alarm() const { return first_bad_update_; }

 private:
  OptimizerOptions options_;
  ParameterStore& parameters_;
  Index updates_ = 0;
  Index* first_bad_update_ = nullptr;
  Tensor squared_norm_;
  Tensor mean_;
  Tensor mean_square_;
};

}  // namespace lockstep
