// Memory that several processes on one machine use at once. It has no name in any file system, so nothing is left
// behind, however the processes end.
#pragma once

#include "kernels/runtime/launch.hpp"

namespace lockstep {

// Host memory is pinned if the device is a GPU. Device memory is shared by CUDA IPC, and needs peer access.
enum class SharedPlace { host, device };

class SharedMemory : public Immovable {
 public:
  // The address for copies.
  virtual std::byte* data() const = 0;
  // The address for all else that a stream does.
  virtual std::byte* on_device() const { return data(); }
  // With this, another process can open the memory for as long as the process that made it keeps it.
  virtual std::string handle() const = 0;
};

// Without a handle it makes new memory; in host memory that is all zeros. A failure's message names the cause.
std::unique_ptr<SharedMemory> share_memory(SharedPlace place, DeviceKind device, std::size_t bytes,
                                           const std::string& handle = "");

// These two are only in a CUDA build.
std::unique_ptr<SharedMemory> share_gpu_memory(std::size_t bytes, const std::string& handle);
std::unique_ptr<SharedMemory> pin(std::unique_ptr<SharedMemory> memory, std::size_t bytes);

}  // namespace lockstep
