#include <cuda.h>
#include <fmt/format.h>

#include "kernels/interprocess/stream_counters.hpp"
#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {
namespace {

// The runtime has no wrapper for these, and linking the driver's library would keep a CUDA build from starting on a
// machine without one.
class MemoryOperation {
 public:
  explicit MemoryOperation(const char* name) : name_(name) {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    constexpr unsigned kCuda12 = 12000;
    check_cuda(cudaGetDriverEntryPointByVersion(name, &found, kCuda12, cudaEnableDefault), name);
#else
    check_cuda(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault), name);
#endif
    if (found == nullptr) throw std::runtime_error(fmt::format("the driver lacks {}", name));
    function_ = reinterpret_cast<Function>(found);
  }

  void operator()(std::uint32_t* counter, std::uint32_t value, unsigned flags, Stream& stream) const {
    const CUresult status = function_(as_cuda(stream).native(), reinterpret_cast<CUdeviceptr>(counter), value, flags);
    check_cuda(static_cast<cudaError_t>(status), name_);  // the driver and the runtime number their errors alike
  }

 private:
  using Function = CUresult (*)(CUstream, CUdeviceptr, cuuint32_t, unsigned);

  const char* name_;
  Function function_ = nullptr;
};

class GpuCounters final : public StreamCounters {
 public:
  void set(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    write_(counter, value, CU_STREAM_WRITE_VALUE_DEFAULT, stream);
  }
  void await(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    wait_(counter, value, CU_STREAM_WAIT_VALUE_GEQ, stream);
  }

 private:
  MemoryOperation write_{"cuStreamWriteValue32"};
  MemoryOperation wait_{"cuStreamWaitValue32"};
};

}  // namespace

std::unique_ptr<StreamCounters> make_gpu_counters() { return std::make_unique<GpuCounters>(); }

}  // namespace lockstep
