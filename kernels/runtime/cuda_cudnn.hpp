#pragma once

#include <cudnn.h>

#include <stdexcept>
#include <string>

namespace lockstep {

// Throws with `doing` and the library's own words.
inline void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuDNN, ") + doing + ": " + cudnnGetErrorString(status));
}

}  // namespace lockstep
