#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// Row i of `to` becomes row ids[i] of `from`. Bound by memory bandwidth.
struct GatherRows {
  const Index* ids = nullptr;
  ConstMatrix from;
  Matrix to;

  void validate() const {
    require(ids != nullptr && from.cols == to.cols && from.dtype == to.dtype && to.dtype != DType::i32,
            "GatherRows: the rows are alike, and hold real numbers");
  }
};

void run_on_cpu(const GatherRows& op, int threads);
void run_on_cuda(const GatherRows& op, CudaStream& stream);

}  // namespace lockstep
