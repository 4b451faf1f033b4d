#pragma once

#include <cudnn.h>

#include <stdexcept>
#include <string>

#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep {

// On failure, this throws an error that has `doing` and cuDNN's message.
inline void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuDNN, ") + doing + ": " + cudnnGetErrorString(status));
}

using CudnnHandle = Handle<cudnnHandle_t, cudnnDestroy>;

inline CudnnHandle open_cudnn(CudaStream& stream) {
  CudnnHandle handle;
  check_cudnn(cudnnCreate(OutHandle(handle)), "starting");
  check_cudnn(cudnnSetStream(handle.get(), stream.native()), "choosing a stream");
  return handle;
}

}  // namespace lockstep
