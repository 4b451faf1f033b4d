// One launch updates the whole model, since all parameters lie in one flat row. Clipping, weight decay and the bf16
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

// What every optimizer reads and writes. Each matrix is one row.
struct WeightUpdate {
  Matrix weights;  // fp32
  ConstMatrix gradients;
  Matrix rounded_weights;  // optional: gets a bf16 copy of the new weights
  Clipping clipping;
  float learning_rate = 0;
  float weight_decay = 0;
  GradientAlarm alarm;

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

struct AdamStep {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr float kEpsilon = 1e-8F;

  WeightUpdate update;
  Matrix mean;             // running mean of the gradient
  Matrix mean_square;      // and of its square
  bool decoupled = false;  // AdamW: decay shrinks the weight itself, not through the gradient
  Index step = 1;          // counted from 1

  void validate() const {
    update.validate();
    require(mean.same_shape(update.weights) && mean_square.same_shape(mean) && step >= 1,
            "AdamStep: the moments match the weights");
  }
};

// An AdamStep's scalars, worked out once in double.
class AdamRule {
 public:
  LOCKSTEP_HOST_DEVICE explicit AdamRule(const AdamStep& op)
      : step_size_(static_cast<float>(op.update.learning_rate /
                                      (1 - std::pow(AdamStep::kBeta1, static_cast<double>(op.step))))),
        unbias_(static_cast<float>(1 / std::sqrt(1 - std::pow(AdamStep::kBeta2, static_cast<double>(op.step))))),
        gradient_decay_(op.decoupled ? 0 : op.update.weight_decay),
        shrink_(op.decoupled ? 1 - op.update.learning_rate * op.update.weight_decay : 1) {}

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
