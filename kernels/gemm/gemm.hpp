#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// c = a b + bias, or c += a b, summed in fp32. Bound by arithmetic once all three sizes reach a few hundred.
// a and b have the precision's operand type; c has that type or fp32.
struct Gemm {
  ConstMatrix a;
  bool transpose_a = false;
  ConstMatrix b;
  bool transpose_b = false;
  Matrix c;
  bool accumulate = false;
  ConstMatrix bias;  // optional: one fp32 row, added to each row of an fp32 c
  Precision precision = Precision::fp32;

  Index inner() const { return transpose_a ? a.rows : a.cols; }

  void validate() const {
    require(c.rows == (transpose_a ? a.cols : a.rows) && c.cols == (transpose_b ? b.rows : b.cols) &&
                inner() == (transpose_b ? b.cols : b.rows) && inner() > 0,
            "Gemm: the shapes agree");
    require(a.dtype == operand_type(precision) && b.dtype == a.dtype, "Gemm: the operands match the precision");
    require(!bias.present() || (bias.cols == c.cols && c.dtype == DType::f32 && !accumulate),
            "Gemm: a bias is as wide as a fresh fp32 result");
  }
};

void run_on_cpu(const Gemm& op, int threads);
void run_on_cuda(const Gemm& op, CudaStream& stream);

}  // namespace lockstep
