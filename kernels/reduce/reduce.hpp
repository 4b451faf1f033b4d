// Sums. All of them add in a fixed order, without atomics, so two runs give the same bits.
#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// sums [1, cols] = the sum of the rows of values, in fp32. Bound by memory bandwidth.
struct ColumnSum {
  ConstMatrix values;
  Matrix sums;
  bool accumulate = false;

  void validate() const {
    require(sums.rows == 1 && sums.cols == values.cols && sums.dtype == DType::f32,
            "ColumnSum: the sums are one fp32 row");
  }
};

// *total = the sum of the squares of one row of values. Bound by memory bandwidth.
struct SumOfSquares {
  ConstMatrix values;
  float* total = nullptr;

  void validate() const { require(values.rows == 1 && total != nullptr, "SumOfSquares: one row, and a total"); }
};

void run_on_cpu(const ColumnSum& op, int threads);
void run_on_cuda(const ColumnSum& op, CudaStream& stream);
void run_on_cpu(const SumOfSquares& op, int threads);
void run_on_cuda(const SumOfSquares& op, CudaStream& stream);

}  // namespace lockstep
