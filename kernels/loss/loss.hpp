// Losses, each with its gradient in the same pass. Both are bound by memory bandwidth.
//
// `scale` is one over the count of targets in the global batch, not in this rank's share. Then the sum over ranks and
// micro-batches is the global mean, however unevenly the batch was split.
#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// *loss += scale * sum((outputs - targets)^2). Outputs and targets are fp32.
struct MeanSquaredError {
  ConstMatrix outputs;
  ConstMatrix targets;
  float scale = 1;
  float* loss = nullptr;
  Matrix d_outputs;

  void validate() const {
    require(outputs.same_shape(targets) && outputs.same_shape(d_outputs), "MeanSquaredError: the shapes agree");
  }
};

// *loss += scale * sum(-log softmax(logits)[label]). Logits are fp32; labels are one i32 column, each below
// logits.cols.
struct CrossEntropy {
  ConstMatrix logits;
  ConstMatrix labels;
  float scale = 1;
  float* loss = nullptr;
  Matrix d_logits;

  void validate() const {
    require(labels.rows == logits.rows && labels.cols == 1 && labels.dtype == DType::i32,
            "CrossEntropy: each row has one label");
    require(logits.same_shape(d_logits), "CrossEntropy: the gradient has the logits' shape");
  }
};

void run_on_cpu(const MeanSquaredError& op, int threads);
void run_on_cuda(const MeanSquaredError& op, CudaStream& stream);
void run_on_cpu(const CrossEntropy& op, int threads);
void run_on_cuda(const CrossEntropy& op, CudaStream& stream);

}  // namespace lockstep
