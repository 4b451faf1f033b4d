#pragma once

#include <optional>

#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"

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
};

class Optimizer {
 public:
  Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context);

  // The gradients must already be summed over the ranks.
  void update(Stream& stream);

 private:
  OptimizerOptions options_;
  ParameterStore& parameters_;
  Index updates_ = 0;
  Tensor squared_norm_;
  Tensor mean_;
  Tensor mean_square_;
};

}  // namespace lockstep
