#pragma once

#include <cudnn.h>

#include <stdexcept>
#include <string>

#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/compatibility.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {

// On failure, this throws an error that has `doing` and cuDNN's message.
inline void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuDNN, ") + doing + ": " + cudnnGetErrorString(status));
}

constexpr cudnnDataType_t cudnn_type_of(DType dtype) {
  return dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16 : dtype == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

using CudnnHandle = Handle<cudnnHandle_t, cudnnDestroy>;

inline CudnnHandle open_cudnn(CudaStream& stream) {
  const DeviceInfo& gpu = stream.device();
  const std::string unserved = why_cudnn_cannot_serve(cudnn_version(), gpu.name, gpu.compute_capability);
  if (!unserved.empty()) throw InputError(unserved);
  CudnnHandle handle;
  check_cudnn(cudnnCreate(OutHandle(handle)), "starting");
  check_cudnn(cudnnSetStream(handle.get(), stream.native()), "choosing a stream");
  return handle;
}

}  // namespace lockstep
