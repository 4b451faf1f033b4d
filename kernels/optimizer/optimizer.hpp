// One launch updates the whole model, since all parameters lie in one flat row. Clipping, weight decay and the 16-bit
// copy for the next step are fused in: the update is bound by memory bandwidth, so each extra pass would cost as much
// as the update itself. The formulas are PyTorch's.
#pragma once

#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// This is PyTorch's clip_grad_norm_. The norm stays on the device, so the host never waits for it.
struct Clipping {
  const float* squared_norm = nullptr;  // of all gradients; null turns clipping off
  float max_norm = 0;

  LOCKSTEP_HOST_DEVICE float factor() const {
    if (squared_norm == nullptr) return 1;
    if (*squared_norm == INFINITY) return NAN;  // this raises the alarm, where 0 would silently skip the step
    const float wanted = max_norm / (sqrtf(*squared_norm) + 1e-6F);
    return wanted > 1 ? 1 : wanted;
  }
};

// Records the first update whose gradient was not finite, or so large that its square is not. The next loss would show
// that a step late, or behind a ReLU never. Finite gradients cost a comparison and touch no memory.
struct GradientAlarm {
  Index* first_bad_update = nullptr;  // 0 while all is well; in pinned memory, where the host can read it. Optional
  Index update = 0;

  LOCKSTEP_HOST_DEVICE static bool is_bad(float gradient) { return !(fabsf(gradient) <= 1e19F); }
  // Threads that race here all write the same value.
  LOCKSTEP_HOST_DEVICE void raise() const {
    if (first_bad_update != nullptr && *first_bad_update == 0) *first_bad_update = update;
  }
};

// Raises the alarm for gradients of which only the norm is at hand, because other ranks hold most of them.
struct CheckNorm {
  const float* squared_norm = nullptr;
  GradientAlarm alarm;

  LOCKSTEP_HOST_DEVICE void apply() const {
    if (GradientAlarm::is_bad(sqrtf(*squared_norm))) alarm.raise();
  }
  void validate() const { require(squared_norm != nullptr, "CheckNorm: there is a norm"); }
};

// Whether there is a norm, and it is not finite.
LOCKSTEP_HOST_DEVICE inline bool overflowed(const float* squared_norm) {
  return squared_norm != nullptr && !(*squared_norm < INFINITY);
}

// What every optimizer reads and writes. Each matrix is one row.
struct WeightUpdate {
  Matrix weights;  // fp32
  ConstMatrix gradients;
  Matrix rounded_weights;  // optional: gets a 16-bit copy of the new weights
  Clipping clipping;
  float learning_rate = 0;
  float weight_decay = 0;
  GradientAlarm alarm;
  const float* unless_overflowed = nullptr;  // optional: a squared norm; nothing changes if it is not finite

  void validate() const {
    require(weights.rows == 1 && weights.same_shape(gradients) &&
                (!rounded_weights.present() || weights.same_shape(rounded_weights)),
            "an optimizer works on rows of one length");
  }
};

struct SgdStep {
  WeightUpdate update;

  LOCKSTEP_HOST_DEVICE void apply(float& weight, float gradient) const {
    weight -= update.learning_rate * (gradient + update.weight_decay * weight);
  }

  void validate() const { update.validate(); }
};

// The factors that correct Adam's mean and the root of its mean square for having started at zero.
struct AdamBias {
  float mean = 1;
  float root = 1;

  LOCKSTEP_HOST_DEVICE static AdamBias of(Index step);
};

struct AdamStep {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr float kEpsilon = 1e-8F;

  WeightUpdate update;
  Matrix mean;                     // running mean of the gradient
  Matrix mean_square;              // and of its square
  bool decoupled = false;          // AdamW: decay shrinks the weight itself, not through the gradient
  Index step = 1;                  // counted from 1
  const AdamBias* bias = nullptr;  // optional: takes the place of `step`, where only the device knows that

  void validate() const {
    update.validate();
    require(mean.same_shape(update.weights) && mean_square.same_shape(mean) && step >= 1,
            "AdamStep: the moments match the weights");
  }
};

LOCKSTEP_HOST_DEVICE inline AdamBias AdamBias::of(Index step) {
  return {static_cast<float>(1 / (1 - std::pow(AdamStep::kBeta1, static_cast<double>(step)))),
          static_cast<float>(1 / std::sqrt(1 - std::pow(AdamStep::kBeta2, static_cast<double>(step))))};
}

// An AdamStep's scalars, worked out once in double.
class AdamRule {
 public:
  LOCKSTEP_HOST_DEVICE explicit AdamRule(const AdamStep& op)
      : step_size_(static_cast<float>(op.update.learning_rate /
                                      (1 - std::pow(AdamStep::kBeta1, static_cast<double>(op.step))))),
        unbias_(static_cast<float>(1 / std::sqrt(1 - std::pow(AdamStep::kBeta2, static_cast<double>(op.step))))),
        gradient_decay_(op.decoupled ? 0 : op.update.weight_decay),
        shrink_(op.decoupled ? 1 - op.update.learning_rate * op.update.weight_decay : 1) {}

  // The same rule with the step's own bias, if it has one. Only the device may call this.
  LOCKSTEP_HOST_DEVICE AdamRule with_bias_of(const AdamStep& op) const {
    AdamRule rule = *this;
    if (op.bias == nullptr) return rule;
    rule.step_size_ = op.update.learning_rate * op.bias->mean;
    rule.unbias_ = op.bias->root;
    return rule;
  }

  LOCKSTEP_HOST_DEVICE void apply(float& weight, float gradient, float& mean, float& mean_square) const {
    gradient += gradient_decay_ * weight;
    mean += static_cast<float>(1 - AdamStep::kBeta1) * (gradient - mean);
    mean_square += static_cast<float>(1 - AdamStep::kBeta2) * (gradient * gradient - mean_square);
    weight = shrink_ * weight - step_size_ * mean / (sqrtf(mean_square) * unbias_ + AdamStep::kEpsilon);
  }

 private:
  float step_size_;
  float unbias_;
  float gradient_decay_;
  float shrink_;
};

inline void run_on_cpu(const CheckNorm& op, int /*threads*/) { op.apply(); }
void run_on_cuda(const CheckNorm& op, CudaStream& stream);
void run_on_cpu(const SgdStep& op, int threads);
void run_on_cuda(const SgdStep& op, CudaStream& stream);
void run_on_cpu(const AdamStep& op, int threads);
void run_on_cuda(const AdamStep& op, CudaStream& stream);

}  // namespace lockstep
