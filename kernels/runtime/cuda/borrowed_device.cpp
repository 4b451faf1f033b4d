#include "kernels/runtime/borrowed_device.hpp"

#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/compatibility.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {
namespace {

// Lockstep's copy of the CUDA runtime and the owner's use the same context, the GPU's primary one. So they share
// streams, memory and each thread's choice of a GPU.
class BorrowedGpu final : public BorrowedDevice {
 public:
  BorrowedGpu(int ordinal, const GpuCard& card)
      : ordinal_(ordinal),
        info_{.kind = DeviceKind::cuda,
              .name = card.name,
              .identity = card.identity,
              .compute_capability = card.compute_capability,
              .multiprocessors = card.multiprocessors,
              .shared_memory_per_block = card.shared_memory_per_block} {
    attach_thread();
    check_cublas(cublasLtCreate(OutHandle(cublas_)), "starting");
  }

  const DeviceInfo& info() const override { return info_; }
  std::size_t workspace_bytes() const override { return kProductWorkspaceBytes; }
  std::unique_ptr<Stream> borrow_stream(void* native, std::span<std::byte> workspace) const override {
    attach_thread();
    return std::make_unique<CudaStream>(info_, static_cast<cudaStream_t>(native), cublas_.get(), workspace);
  }

 private:
  // A thread of the owner's may not have a context yet, and cuBLAS would not give it one.
  void attach_thread() const { check_cuda(cudaSetDevice(ordinal_), "choosing the GPU"); }

  int ordinal_;
  DeviceInfo info_;
  Handle<cublasLtHandle_t, cublasLtDestroy> cublas_;
};

}  // namespace

std::unique_ptr<BorrowedDevice> borrow_gpu(int ordinal) {
  const GpuCard card = read_gpu_card(ordinal);
  const std::string unserved = why_toolkit_cannot_serve(toolkit_cuda_version(), card.name, card.compute_capability);
  if (!unserved.empty()) throw InputError(unserved);
  return std::make_unique<BorrowedGpu>(ordinal, card);
}

}  // namespace lockstep
