// Stands in for cuda_device.cpp in a build without CUDA.
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {

GpuCensus count_gpus() { return {0, "this build has no CUDA"}; }

std::unique_ptr<Device> open_cuda_device(int /*ordinal*/) { throw InputError(count_gpus().why_none); }

}  // namespace lockstep
