#include "kernels/runtime/cuda_stream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/probe/compatibility.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {

void check_cuda(cudaError_t status, const char* doing) {
  if (status == cudaErrorNoKernelImageForDevice) {
    throw std::runtime_error(
        "this build has no code for this GPU; build again with -DCMAKE_CUDA_ARCHITECTURES=native, and for a card older "
        "than Turing with a CUDA 12 toolkit");
  }
  if (status == cudaErrorUnsupportedPtxVersion)
    throw std::runtime_error(explain_refused_ptx(driver_cuda_version(), toolkit_cuda_version()));
  if (status == cudaErrorDevicesUnavailable) {
    throw std::runtime_error(
        "the GPU is busy or unavailable. In exclusive-process mode, which `nvidia-smi -q -d COMPUTE` shows, it takes "
        "one process: start one rank for each GPU, or split it with `lockstep split`");
  }
  if (status != cudaSuccess) throw std::runtime_error(fmt::format("CUDA, {}: {}", doing, cudaGetErrorString(status)));
}

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("cuBLAS, {}: {}", doing, cublasLtGetStatusString(status)));
}

CudaStream& as_cuda(Stream& stream) {
  require(stream.device().kind == DeviceKind::cuda, "CUDA work goes to a CUDA stream");
  return static_cast<CudaStream&>(stream);
}

CudaEvent::CudaEvent(EventUse use) : use_(use) {
  const unsigned flags = use == EventUse::timing ? cudaEventDefault : cudaEventDisableTiming;
  check_cuda(cudaEventCreateWithFlags(OutHandle(event_), flags), "creating an event");
}

bool CudaEvent::done() const {
  const cudaError_t status = cudaEventQuery(native());
  if (status == cudaErrorNotReady) return false;
  check_cuda(status, "running queued work");
  return true;
}

double CudaEvent::ms_since(const Event& earlier) const {
  float ms = 0;
  check_cuda(cudaEventElapsedTime(&ms, static_cast<const CudaEvent&>(earlier).native(), native()), "timing events");
  return ms;
}

CudaStream::CudaStream(const DeviceInfo& info, StreamRole role) : info_(info) {
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "reading stream priorities");
  // Other ranks wait for this rank's exchange, so its few blocks go ahead of a matrix product's many.
  const int usual = std::max(lowest - 1, highest);  // a lower number is a higher priority
  const int priority = role == StreamRole::exchange ? highest : role == StreamRole::background ? lowest : usual;
  check_cuda(cudaStreamCreateWithPriority(OutHandle(own_stream_), cudaStreamNonBlocking, priority),
             "creating a stream");
  stream_ = own_stream_.get();
  if (role == StreamRole::copy) return;
  if (role != StreamRole::exchange) check_cublas(cublasLtCreate(OutHandle(own_cublas_)), "starting");
  cublas_ = own_cublas_.get();
  constexpr std::size_t kSumWorkspace = kMebibyte / 16;
  const std::size_t bytes = role == StreamRole::exchange ? kSumWorkspace : kProductWorkspaceBytes;
  check_cuda(cudaMalloc(OutHandle(own_workspace_), bytes), "allocating a stream's workspace");
  workspace_ = {static_cast<std::byte*>(own_workspace_.get()), bytes};
}

CudaStream::CudaStream(const DeviceInfo& info, cudaStream_t stream, cublasLtHandle_t cublas,
                       std::span<std::byte> workspace)
    : info_(info), stream_(stream), cublas_(cublas), workspace_(workspace) {}

// Queued host calls refer to this object.
CudaStream::~CudaStream() {
  if (own_stream_ != nullptr) HandleDeleter<cudaStreamSynchronize>{}(native());
}

// In a graph, an ordinary event only orders the launches. One that times them must be a node of its own.
void CudaStream::record(Event& event) {
  const auto& own = static_cast<CudaEvent&>(event);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (own.use() == EventUse::timing) check_cuda(cudaStreamIsCapturing(native(), &capture), "recording an event");
  const unsigned flags = capture == cudaStreamCaptureStatusActive ? cudaEventRecordExternal : cudaEventRecordDefault;
  check_cuda(cudaEventRecordWithFlags(own.native(), native(), flags), "recording an event");
}

void CudaStream::wait(const Event& event) {
  check_cuda(cudaStreamWaitEvent(native(), static_cast<const CudaEvent&>(event).native()), "waiting for an event");
}

void CudaStream::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native()), "copying");
}

void CudaStream::zero(void* to, std::size_t bytes) {
  if (bytes > 0) check_cuda(cudaMemsetAsync(to, 0, bytes, native()), "zeroing memory");
}

void CudaStream::call(std::function<void()> work) {
  require(own_stream_ != nullptr, "host calls do not go to a borrowed stream");
  using Task = std::function<void()>;
  auto task = std::make_unique<Task>([this, work = std::move(work)] { failure_.run(work); });
  const auto run_and_delete = [](void* queued) { (*std::unique_ptr<Task>(static_cast<Task*>(queued)))(); };
  check_cuda(cudaLaunchHostFunc(native(), run_and_delete, task.get()), "queueing a host call");
  [[maybe_unused]] const Task* now_owned_by_the_queue = task.release();
}

void CudaStream::check() { failure_.rethrow(); }

void CudaStream::synchronize() {
  check_cuda(cudaStreamSynchronize(native()), "running queued work");
  check();
}

cublasLtHandle_t CudaStream::cublas() const {
  require(cublas_ != nullptr, "matrix products go to a compute stream");
  return cublas_;
}

std::span<std::byte> CudaStream::workspace() const {
  require(!workspace_.empty(), "operations that need a workspace do not go to a copy stream");
  return workspace_;
}

}  // namespace lockstep
