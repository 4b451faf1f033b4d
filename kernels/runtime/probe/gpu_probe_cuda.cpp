#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep {

GpuCard read_gpu_card(int ordinal) {
  cudaDeviceProp gpu{};
  check_cuda(cudaGetDeviceProperties(&gpu, ordinal), "reading a GPU's properties");
  const std::span uuid(reinterpret_cast<const unsigned char*>(gpu.uuid.bytes), sizeof gpu.uuid.bytes);
  return {.name = gpu.name,
          .identity = fmt::format("{:02x}", fmt::join(uuid, "")),
          .pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID),
          .compute_capability = gpu.major * 10 + gpu.minor,
          .memory_gib = static_cast<double>(gpu.totalGlobalMem) / (1 << 30),
          .multiprocessors = gpu.multiProcessorCount,
          .shared_memory_per_block = gpu.sharedMemPerBlockOptin};
}

std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check_cuda(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
  return free;
}

int driver_cuda_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

int toolkit_cuda_version() { return CUDART_VERSION; }

void leave_gpu(int ordinal) {
  check_cuda(cudaSetDevice(ordinal), "choosing a GPU");
  leave_current_gpu();
}

void leave_current_gpu() { check_cuda(cudaDeviceReset(), "giving up a GPU"); }

// That time goes to closing the device of unified memory, for which CUDA has no call. The driver still holds the
// descriptors' numbers, so they are pointed elsewhere and not closed.
void leave_driver() {
  const Handle<std::FILE*, std::fclose> nothing(std::fopen("/dev/null", "re"));
  check_call(nothing != nullptr, "opening /dev/null");
  std::error_code absent;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd", absent)) {
    if (std::filesystem::read_symlink(descriptor, absent) != "/dev/nvidia-uvm") continue;
    check_call(dup2(fileno(nothing.get()), std::stoi(descriptor.path().filename())) >= 0, "closing the GPU's driver");
  }
}

bool enable_peer_access(int from, int to) {
  check_cuda(cudaSetDevice(from), "choosing a GPU");
  int possible = 0;
  check_cuda(cudaDeviceCanAccessPeer(&possible, from, to), "asking about peer access");
  if (possible == 0) return false;
  const cudaError_t status = cudaDeviceEnablePeerAccess(to, 0);
  if (status != cudaSuccess) cudaGetLastError();  // or the next launch's check would report it
  // A GPU has room for eight peers. The path to a ninth is there all the same, and NCCL would use it.
  if (status != cudaErrorPeerAccessAlreadyEnabled && status != cudaErrorTooManyPeers)
    check_cuda(status, "enabling peer access");
  return true;
}

}  // namespace lockstep
