#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <span>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/first_failure.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {

// This is cuBLAS's recommendation for Hopper. With half of it, a weight gradient in tf32 can take 30 times as long.
constexpr std::size_t kProductWorkspaceBytes = 32 * kMebibyte;

// On failure, these throw an error that has `doing` and the library's message.
void check_cuda(cudaError_t status, const char* doing);
void check_cublas(cublasStatus_t status, const char* doing);

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(EventUse use);
  bool done() const override;
  double ms_since(const Event& earlier) const override;
  cudaEvent_t native() const { return event_.get(); }
  EventUse use() const { return use_; }

 private:
  EventUse use_;
  Handle<cudaEvent_t, cudaEventDestroy> event_;
};

class CudaStream final : public Stream {
 public:
  CudaStream(const DeviceInfo& info, StreamRole role);
  // A compute stream made of parts that stay their owner's. Destroying it does not wait, so it cannot take host calls.
  CudaStream(const DeviceInfo& info, cudaStream_t stream, cublasLtHandle_t cublas, std::span<std::byte> workspace);
  ~CudaStream() override;

  const DeviceInfo& device() const override { return info_; }
  void record(Event& event) override;
  void wait(const Event& event) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void zero(void* to, std::size_t bytes) override;
  void call(std::function<void()> work) override;
  void check() override;
  void synchronize() override;
  std::size_t workspace_bytes() const override { return workspace_.size(); }

  cudaStream_t native() const { return stream_; }
  // Only a compute or a background stream has this.
  cublasLtHandle_t cublas() const;
  // Scratch for one operation at a time: the next operation on this stream overwrites it. An exchange stream has
  // enough for sums, and a copy stream has none.
  std::span<std::byte> workspace() const;

 private:
  const DeviceInfo& info_;
  FirstFailure failure_;
  Handle<cudaStream_t, cudaStreamDestroy> own_stream_;
  Handle<cublasLtHandle_t, cublasLtDestroy> own_cublas_;
  Handle<void*, cudaFree> own_workspace_;
  cudaStream_t stream_ = nullptr;
  cublasLtHandle_t cublas_ = nullptr;
  std::span<std::byte> workspace_;
};

}  // namespace lockstep
