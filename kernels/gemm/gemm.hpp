#pragma once

#include <future>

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

// Two products that differ only in where their matrices lie. If each would fill only half of the GPU with large tiles,
// and the second's matrices lie after the first's, they are one launch.
void multiply_both(const Gemm& first, const Gemm& second, CudaStream& stream);

// cuBLAS loads its kernels for a type of result when the first product needs them, which takes up to a tenth of a
// second. This does it for both types at once, on other threads. The stream must outlive the result.
[[nodiscard]] std::future<void> start_loading_products(Precision precision, CudaStream& stream);

}  // namespace lockstep
