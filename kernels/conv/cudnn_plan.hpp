// One pass of a convolution as a plan of cuDNN's graph interface: the operations, and the engine chosen to run them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/conv.hpp"
#include "kernels/runtime/cuda/cudnn.hpp"

namespace lockstep::conv {

enum class CudnnPass { forward, forward_bias_relu, d_input, d_weight };

// Each is a tensor or its gradient, in the operand type. The filter's layout is [outputs, 3 x 3, inputs].
struct CudnnTensors {
  const void* x = nullptr;
  const void* filter = nullptr;
  const void* y = nullptr;
  const void* bias = nullptr;
};

class CudnnPlan {
 public:
  using Descriptor = Handle<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

  // Takes the first engine on cuDNN's own list that gives the same bits each time, at the shape's precision. Timing the
  // engines could find a faster one, but not the same one in every run. It is empty if there is none.
  static std::optional<CudnnPlan> find(cudnnHandle_t handle, const ConvShape& shape, CudnnPass pass);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  void run(const CudnnTensors& tensors, std::byte* workspace) const;

 private:
  explicit CudnnPlan(cudnnHandle_t handle) : handle_(handle) {}
  bool choose_engine(cudnnBackendDescriptor_t graph, cudnnBackendHeurMode_t mode, Precision precision);

  cudnnHandle_t handle_;
  std::vector<Descriptor> parts_;  // all that the plan was made from
  Descriptor plan_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace lockstep::conv
