// The losses of a regression, for targets of which some may be missing. Bound by memory bandwidth.
#pragma once

#include <cmath>

#include "kernels/loss/loss.hpp"
#include "kernels/loss/loss_kind.hpp"

namespace lockstep {

// Each target value has `outputs_each` neighbouring outputs, and its loss is their mean. A missing value has no
// loss and no gradient. Any columns of `targets` after the values are weights, which the values take in turn.
struct RegressionLoss : LossPass {
  LossKind kind = LossKind::mse;
  int outputs_each = 1;
  std::array<float, kMostQuantiles> quantiles{};  // for the quantile loss, one for each of a value's outputs

  struct Term {
    float loss = 0;
    float gradient = 0;
  };

  // Of one output, with `scale` and `count` applied.
  LOCKSTEP_HOST_DEVICE Term term(Index row, Index col) const {
    const Index value = col / outputs_each;
    const float target = *targets.at<float>(row, value);
    if (!std::isfinite(target)) return {};
    const Index values = outputs.cols / outputs_each;
    const Index weights = targets.cols - values;
    const float weight = weights > 0 ? *targets.at<float>(row, values + value % weights) : 1.0F;
    const float factor = scale * share() * weight / static_cast<float>(outputs_each);
    const Term plain = unweighted(*outputs.at<float>(row, col) - target, quantiles[col % outputs_each]);
    return {plain.loss * factor, plain.gradient * factor};
  }

  void validate() const {
    require(outputs_each >= 1 && outputs_each <= kMostQuantiles && outputs.cols % outputs_each == 0,
            "RegressionLoss: each value has as many outputs");
    require(targets.dtype == DType::f32 && targets.rows == outputs.rows && targets.cols >= outputs.cols / outputs_each,
            "RegressionLoss: each output has a target");
    require(outputs.same_shape(d_outputs), "RegressionLoss: the gradient has the outputs' shape");
  }

 private:
  LOCKSTEP_HOST_DEVICE Term unweighted(float error, float quantile) const {
    const float sign = error > 0 ? 1.0F : error < 0 ? -1.0F : 0.0F;
    if (kind == LossKind::mae) return {sign * error, sign};
    if (kind == LossKind::huber)
      return sign * error > 1 ? Term{sign * error - 0.5F, sign} : Term{error * error / 2, error};
    if (kind == LossKind::quantile) {
      const float slope = error > 0 ? 1 - quantile : -quantile;
      return {slope * error, slope};
    }
    return {error * error, 2 * error};
  }
};

void run_on_cpu(const RegressionLoss& op, int threads);
void run_on_cuda(const RegressionLoss& op, CudaStream& stream);

}  // namespace lockstep
