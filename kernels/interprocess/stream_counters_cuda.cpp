#include "kernels/interprocess/stream_counters.hpp"
#include "kernels/runtime/cuda/driver_function.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {
namespace {

using MemoryOperation = DriverFunction<CUstream, CUdeviceptr, cuuint32_t, unsigned>;

class GpuCounters final : public StreamCounters {
 public:
  void set(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    write_(as_cuda(stream).native(), reinterpret_cast<CUdeviceptr>(counter), value, CU_STREAM_WRITE_VALUE_DEFAULT);
  }
  void await(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    wait_(as_cuda(stream).native(), reinterpret_cast<CUdeviceptr>(counter), value, CU_STREAM_WAIT_VALUE_GEQ);
  }

 private:
  MemoryOperation write_{"cuStreamWriteValue32"};
  MemoryOperation wait_{"cuStreamWaitValue32"};
};

}  // namespace

std::unique_ptr<StreamCounters> make_gpu_counters() { return std::make_unique<GpuCounters>(); }

}  // namespace lockstep
