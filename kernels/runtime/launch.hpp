// An operation is a struct of its arguments with a `validate` and two functions, `run_on_cpu` and `run_on_cuda`:
//
//   launch(Convert{.from = weights, .to = rounded}, stream);
#pragma once

#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

class CudaStream;
CudaStream& as_cuda(Stream& stream);

template <class Operation>
void launch(const Operation& operation, Stream& stream) {
  operation.validate();
  if constexpr (kCudaBuilt) {
    if (stream.device().kind == DeviceKind::cuda) return run_on_cuda(operation, as_cuda(stream));
  }
  stream.call([operation, threads = stream.device().multiprocessors] { run_on_cpu(operation, threads); });
}

}  // namespace lockstep
