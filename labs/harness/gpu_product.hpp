#pragma once

#include <fmt/format.h>

#include <stdexcept>

#include "api/lockstep.hpp"
#include "api/lockstep_labs.hpp"

namespace lockstep::lab {

constexpr int kLastKernelStage = 4;

// Queues c = a b with one of the student's kernels, which was compiled for the GPU. The matrices are contiguous fp32.
inline void launch_stage(const entry::Kernel& solution, int stage, ConstMatrix a, ConstMatrix b, Matrix c,
                         Stream& stream) {
  const auto on_gpu = [](ConstMatrix matrix, char name) {
    require(matrix.contiguous() && matrix.dtype == DType::f32, "the lab's kernels take contiguous fp32 matrices");
    return GpuMatrix{const_cast<float*>(matrix.at<float>()), static_cast<int>(matrix.rows),
                     static_cast<int>(matrix.cols), name};
  };
  const Product product{on_gpu(a, 'a'), on_gpu(b, 'b'), on_gpu(c, 'c')};
  const Launch planned = solution.plan(stage, product.c.rows, product.c.cols);
  if (const char* error = solution.launch(planned, product, cuda_stream_of(stream)))
    throw std::runtime_error(fmt::format("the GPU refuses the launch: {}", error));
}

}  // namespace lockstep::lab
