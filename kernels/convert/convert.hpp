#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// to = from, or to += from, between fp32, bf16 and fp16 and between any two strides. Bound by memory bandwidth.
// Where `to` is wider, its further columns get zeros; where it is narrower, the rest of `from` is dropped.
struct Convert {
  ConstMatrix from;
  Matrix to;
  bool accumulate = false;

  void validate() const {
    require(from.rows == to.rows, "Convert: the matrices have the same rows");
    require(from.dtype != DType::i32 && to.dtype != DType::i32, "Convert: the values are floating-point");
  }
};

void run_on_cpu(const Convert& op, int threads);
void run_on_cuda(const Convert& op, CudaStream& stream);

}  // namespace lockstep
