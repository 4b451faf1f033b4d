#include "api/lockstep.hpp"

#if LOCKSTEP_HAS_CUDA
#include "kernels/runtime/cuda_stream.hpp"
#endif

namespace lockstep {

CUstream_st* cuda_stream_of([[maybe_unused]] Stream& stream) {
#if LOCKSTEP_HAS_CUDA
  if (stream.device().kind == DeviceKind::cuda) return as_cuda(stream).native();
#endif
  return nullptr;
}

}  // namespace lockstep
