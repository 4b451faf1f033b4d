// The runtime has no wrapper for some of the driver's functions, and linking the driver's library would keep a CUDA
// build from starting on a machine without one.
#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

#include "kernels/runtime/cuda_stream.hpp"

namespace lockstep {

// The function as CUDA 12.0 declares it. A call throws if it fails.
template <class... Arguments>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) : name_(name) {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    constexpr unsigned kCuda12 = 12000;
    check_cuda(cudaGetDriverEntryPointByVersion(name, &found, kCuda12, cudaEnableDefault), name);
#else
    check_cuda(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault), name);
#endif
    if (found == nullptr) throw std::runtime_error(std::string("the driver lacks ") + name);
    function_ = reinterpret_cast<decltype(function_)>(found);
  }

  // The driver and the runtime number their errors alike.
  void operator()(Arguments... arguments) const {
    check_cuda(static_cast<cudaError_t>(function_(arguments...)), name_);
  }

 private:
  const char* name_;
  CUresult (*function_)(Arguments...) = nullptr;
};

}  // namespace lockstep
