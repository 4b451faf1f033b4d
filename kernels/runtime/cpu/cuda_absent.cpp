// Takes the place of runtime/cuda/ in a build without CUDA.
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/kernel_tracer.hpp"
#include "kernels/runtime/nvtx.hpp"

namespace lockstep {

GpuCensus count_gpus() { return {0, "this build has no CUDA"}; }

std::unique_ptr<Device> open_cuda_device(int /*ordinal*/) { throw InputError(count_gpus().why_none); }

std::unique_ptr<KernelTracer> open_kernel_tracer() { throw std::runtime_error(count_gpus().why_none); }

std::uint64_t begin_nvtx_range(const char* /*name*/, int /*detail*/) { return 0; }
void end_nvtx_range(std::uint64_t /*range*/) {}

}  // namespace lockstep
