// A linear layer is three matrix products and a sum.
#pragma once

#include "kernels/gemm/gemm.hpp"
#include "kernels/reduce/reduce.hpp"

namespace lockstep {

// y [rows, outputs] = x [rows, inputs] weight^T + bias. y and the bias are fp32.
struct LinearForward {
  ConstMatrix x;
  ConstMatrix weight;  // [outputs, inputs]
  ConstMatrix bias;
  Matrix y;
  Precision precision = Precision::fp32;
};

// dx = dy weight, d_weight = dy^T x, d_bias = the sum of dy's rows. d_weight and d_bias are fp32.
struct LinearBackward {
  ConstMatrix x;
  ConstMatrix weight;
  ConstMatrix dy;
  Matrix dx;  // optional
  Matrix d_weight;
  Matrix d_bias;
  bool accumulate = false;  // add to d_weight and d_bias
  Precision precision = Precision::fp32;
};

void launch(const LinearForward& op, Stream& stream);
void launch(const LinearBackward& op, Stream& stream);

}  // namespace lockstep
