#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/compatibility.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {
namespace {

template <cudaError_t (*Allocate)(void**, std::size_t), cudaError_t (*Release)(void*)>
class DriverMemory final : public MemorySource {
 public:
  std::byte* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = Allocate(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next launch's check would report it
      return nullptr;
    }
    check_cuda(status, "allocating memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override { HandleDeleter<Release>{}(memory); }
};

std::string library_versions() {
  return fmt::format("CUDA {}, cuBLAS {}, cuDNN {}", cuda_version_text(toolkit_cuda_version()),
                     library_version_text(static_cast<int>(cublasLtGetVersion())),
                     library_version_text(cudnn_version()));
}

// The variable means something only to a process that MPS serves.
int percent_given_by_mps(int ordinal) {
  const char* const percent = std::getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  int served = percent != nullptr ? 1 : 0;
#if CUDART_VERSION >= 12030
  if (served != 0) check_cuda(cudaDeviceGetAttribute(&served, cudaDevAttrMpsEnabled, ordinal), "asking about MPS");
#endif
  return served != 0 ? static_cast<int>(std::clamp(std::strtol(percent, nullptr, 10), 1L, 100L)) : 100;
}

DeviceInfo describe_gpu(int ordinal) {
  const GpuCard card = read_gpu_card(ordinal);
  const int percent = percent_given_by_mps(ordinal);
  return {.kind = DeviceKind::cuda,
          .name = percent < 100 ? fmt::format("{}% part of one {}", percent, card.name) : card.name,
          .identity = card.identity,
          .compute_capability = card.compute_capability,
          .multiprocessors = card.multiprocessors,
          .shared_memory_per_block = card.shared_memory_per_block,
          .percent_of_gpu = percent};
}

void choose_gpu(int ordinal) { check_cuda(cudaSetDevice(ordinal), "choosing the GPU"); }

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, DeviceInfo info) : ordinal_(ordinal), info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Stream> make_stream(StreamRole role) override { return std::make_unique<CudaStream>(info_, role); }
  std::unique_ptr<Event> make_event(EventUse use) override { return std::make_unique<CudaEvent>(use); }
  MemorySource& memory() override { return memory_; }
  MemorySource& pinned_memory() override { return pinned_; }
  // A thread that has not chosen its GPU would make a second context, on GPU 0.
  void attach_thread() override { choose_gpu(ordinal_); }

 private:
  int ordinal_;
  DeviceInfo info_;
  DriverMemory<cudaMalloc, cudaFree> memory_;
  DriverMemory<cudaMallocHost, cudaFreeHost> pinned_;
};

}  // namespace

GpuCensus count_gpus() {
  if (driver_cuda_version() == 0) return {0, "no NVIDIA driver is installed"};
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) return {0, cudaGetErrorString(status)};
  return {count, count == 0 ? "no GPU is visible" : ""};
}

std::unique_ptr<Device> open_cuda_device(int ordinal) {
  DeviceInfo gpu = describe_gpu(ordinal);
  // Otherwise cuBLAS would be the first to fail, with a message that does not name the cause.
  const std::string unserved = why_toolkit_cannot_serve(toolkit_cuda_version(), gpu.name, gpu.compute_capability);
  if (!unserved.empty()) throw InputError(unserved);
  // Asking for its version loads cuBLAS, which can be done while the context is made.
  std::future<std::string> libraries = std::async(std::launch::async, library_versions);
  choose_gpu(ordinal);
  gpu.libraries = libraries.get();
  return std::make_unique<CudaDevice>(ordinal, std::move(gpu));
}

}  // namespace lockstep
