// What CUDA knows of the GPUs without opening them, and the paths between them. It exists only in a CUDA build.
#pragma once

#include <string>

namespace lockstep {

struct GpuCard {
  std::string name;
  std::string identity;     // as in DeviceInfo
  std::string pci_address;  // as sysfs spells it
  int compute_capability = 0;
  double memory_gib = 0;
  int multiprocessors = 0;
  std::size_t shared_memory_per_block = 0;
};

GpuCard read_gpu_card(int ordinal);
// The memory that no process has taken of this thread's GPU, which must be open.
std::size_t free_gpu_bytes();

// The newest CUDA that the driver supports, such as 13000 for 13.0. It is zero without a driver.
int driver_cuda_version();
int toolkit_cuda_version();
// Of the library that was loaded, such as 91301 for 9.13.1.
int cudnn_version();

// Gives up this process's context on a GPU, so that one in exclusive-process mode can take another process's. Nothing
// that was made on it may be left.
void leave_gpu(int ordinal);
// The same for the GPU that this thread has chosen.
void leave_current_gpu();
// For a process that is about to exit, and has left its GPU. The driver takes some 40 ms to forget a process, which it
// would otherwise do in the exit, after everything else. No CUDA call may follow.
void leave_driver();

// Lets copies from one GPU go straight to another, not through the host. It returns false if they cannot. It makes
// `from` this thread's GPU.
bool enable_peer_access(int from, int to);

}  // namespace lockstep
