// Losses, each with its gradient in the same pass. All are bound by memory bandwidth.
//
// `scale` is one over the count of targets in the global batch, not in this rank's share. Then the sum over ranks and
// micro-batches is the global mean, however unevenly the batch was split.
#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// The arguments of a loss for one micro-batch. All of them are on the device.
struct LossPass {
  ConstMatrix outputs;  // fp32, a row a target
  ConstMatrix targets;  // fp32 values, or one column of i32 labels
  float scale = 1;      // one over the number of target values on all ranks
  float* loss = nullptr;
  Matrix d_outputs;  // in the operand type or fp32
  // Where targets are missing, their number changes from step to step, and a graph could not be replayed with it in
  // `scale`. It is then here, and `scale` is 1. Only the stock losses are given such targets.
  const Index* count = nullptr;

  LOCKSTEP_HOST_DEVICE float share() const { return count != nullptr ? 1 / static_cast<float>(*count) : 1.0F; }
};

// *loss += scale * sum((outputs - targets)^2).
struct MeanSquaredError : LossPass {
  void validate() const {
    require(outputs.same_shape(targets) && outputs.same_shape(d_outputs), "MeanSquaredError: the shapes agree");
    require(count == nullptr, "MeanSquaredError: no target is missing");
  }
};

// *loss += scale * sum(-log softmax(outputs)[label]). Each label is below outputs.cols; a negative one is missing.
struct CrossEntropy : LossPass {
  void validate() const {
    require(targets.rows == outputs.rows && targets.cols == 1 && targets.dtype == DType::i32,
            "CrossEntropy: each row has one label");
    require(outputs.same_shape(d_outputs), "CrossEntropy: the gradient has the logits' shape");
  }
};

void run_on_cpu(const MeanSquaredError& op, int threads);
void run_on_cuda(const MeanSquaredError& op, CudaStream& stream);
void run_on_cpu(const CrossEntropy& op, int threads);
void run_on_cuda(const CrossEntropy& op, CudaStream& stream);

}  // namespace lockstep
