#include <cstring>

#include "kernels/interprocess/shared_memory.hpp"
#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

// A caller may go on with another transport, and the next launch's check would then report this failure.
void check_and_clear(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) cudaGetLastError();
  // Many machines are made so. That calls for another transport, and is no fault.
  if (status == cudaErrorPeerAccessUnsupported || status == cudaErrorNotSupported)
    throw InputError(std::string(doing) + ": " + cudaGetErrorString(status));
  check_cuda(status, doing);
}

class SharedGpuMemory final : public SharedMemory {
 public:
  SharedGpuMemory(std::size_t bytes, const std::string& handle) {
    if (handle.empty()) {
      check_and_clear(cudaMalloc(OutHandle(own_), bytes), "allocating memory to share");
      check_and_clear(cudaIpcGetMemHandle(&handle_, own_.get()), "sharing GPU memory");
      return;
    }
    require(handle.size() == sizeof handle_, "a handle of GPU memory comes from handle()");
    std::memcpy(&handle_, handle.data(), sizeof handle_);
    check_and_clear(cudaIpcOpenMemHandle(OutHandle(opened_), handle_, cudaIpcMemLazyEnablePeerAccess),
                    "opening another rank's GPU memory, which needs peer access");
  }

  std::byte* data() const override { return static_cast<std::byte*>(own_ ? own_.get() : opened_.get()); }
  std::string handle() const override { return {handle_.reserved, sizeof handle_.reserved}; }

 private:
  cudaIpcMemHandle_t handle_{};
  Handle<void*, cudaFree> own_;
  Handle<void*, cudaIpcCloseMemHandle> opened_;
};

class PinnedSharedMemory final : public SharedMemory {
 public:
  PinnedSharedMemory(std::unique_ptr<SharedMemory> memory, std::size_t bytes) : memory_(std::move(memory)) {
    check_and_clear(cudaHostRegister(memory_->data(), bytes, cudaHostRegisterMapped), "pinning shared memory");
    pinned_.reset(memory_->data());
    check_and_clear(cudaHostGetDevicePointer(&on_device_, memory_->data(), 0), "mapping shared memory");
  }

  std::byte* data() const override { return memory_->data(); }
  std::byte* on_device() const override { return static_cast<std::byte*>(on_device_); }
  std::string handle() const override { return memory_->handle(); }

 private:
  std::unique_ptr<SharedMemory> memory_;
  Handle<void*, cudaHostUnregister> pinned_;
  void* on_device_ = nullptr;
};

}  // namespace

std::unique_ptr<SharedMemory> share_gpu_memory(std::size_t bytes, const std::string& handle) {
  return std::make_unique<SharedGpuMemory>(bytes, handle);
}

std::unique_ptr<SharedMemory> pin(std::unique_ptr<SharedMemory> memory, std::size_t bytes) {
  return std::make_unique<PinnedSharedMemory>(std::move(memory), bytes);
}

}  // namespace lockstep
