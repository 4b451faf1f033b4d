// Dynamic loss scaling, by the rules of PyTorch's GradScaler. fp16 holds nothing below 6e-8 or above 65,504, so
// backward runs on a multiple of the loss. A step whose gradient overflows is skipped and halves the scale, and 2,000
// steps in a row that do not double it.
//
// All of this is decided in device memory, so the host never waits. It is decided from the norm of the summed gradient,
// which is the same on every rank, so the ranks agree without a word.
#pragma once

#include "kernels/optimizer/optimizer.hpp"

namespace lockstep {

// What a checkpoint keeps.
struct ScalingProgress {
  float scale = 0;        // 0 if the loss is not scaled
  Index clean_steps = 0;  // since the scale last changed
  Index skipped_steps = 0;

  bool operator==(const ScalingProgress&) const = default;
};

struct LossScale {
  static constexpr float kLeast = 0x1p-10F;
  static constexpr float kMost = 0x1p120F;
  static constexpr Index kStepsToGrow = 2000;

  ScalingProgress progress;
  Index updates = 0;       // the steps that were not skipped
  AdamBias next_bias;      // of the update after those
  float squared_norm = 0;  // of the last step's gradient
};

// Ends a step. An overflow that no smaller scale is left to cure raises the alarm.
struct AdjustLossScale {
  LossScale* state = nullptr;
  const float* squared_norm = nullptr;
  GradientAlarm alarm;

  LOCKSTEP_HOST_DEVICE void apply() const {
    ScalingProgress& progress = state->progress;
    state->squared_norm = *squared_norm;
    if (overflowed(squared_norm)) {
      ++progress.skipped_steps;
      progress.clean_steps = 0;
      if (progress.scale / 2 < LossScale::kLeast) return alarm.raise();
      progress.scale /= 2;
      return;
    }
    state->next_bias = AdamBias::of(++state->updates + 1);
    if (++progress.clean_steps < LossScale::kStepsToGrow) return;
    progress.clean_steps = 0;
    if (progress.scale * 2 <= LossScale::kMost) progress.scale *= 2;
  }
  void validate() const { require(state != nullptr && squared_norm != nullptr, "AdjustLossScale: a state and a norm"); }
};

// to = from times the scale, or over it. They may be the same matrix. Bound by memory bandwidth.
struct Rescale {
  ConstMatrix from;
  Matrix to;
  const LossScale* state = nullptr;
  bool divides = false;
  float* squared_norm = nullptr;  // optional: gets that of the result, which is then one row

  LOCKSTEP_HOST_DEVICE float factor() const { return divides ? 1 / state->progress.scale : state->progress.scale; }
  void validate() const {
    require(from.same_shape(to) && state != nullptr && (squared_norm == nullptr || to.rows == 1),
            "Rescale: the shapes agree");
  }
};

// values = before, if the step overflowed. This undoes work that could not be told to skip the step.
struct RollBack {
  ConstMatrix before;
  Matrix values;
  const float* squared_norm = nullptr;

  void validate() const { require(before.same_shape(values) && squared_norm != nullptr, "RollBack: the shapes agree"); }
};

inline void run_on_cpu(const AdjustLossScale& op, int /*threads*/) { op.apply(); }
void run_on_cuda(const AdjustLossScale& op, CudaStream& stream);
void run_on_cpu(const Rescale& op, int threads);
void run_on_cuda(const Rescale& op, CudaStream& stream);
void run_on_cpu(const RollBack& op, int threads);
void run_on_cuda(const RollBack& op, CudaStream& stream);

}  // namespace lockstep
