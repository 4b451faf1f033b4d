#include "kernels/interprocess/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep {
namespace {

class MemoryFile : public Immovable {
 public:
  explicit MemoryFile(const std::string& path)
      : descriptor_(path.empty() ? memfd_create("lockstep", MFD_CLOEXEC) : open(path.c_str(), O_RDWR | O_CLOEXEC)) {
    check_call(descriptor_ >= 0, path.empty() ? "making shared memory" : "opening another rank's shared memory");
  }
  ~MemoryFile() override {
    if (close(descriptor_) != 0) std::perror("lockstep: closing shared memory");
  }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// Unlike a file in /dev/shm, this is not bound by the 64 MiB that a container gives that folder.
class SharedHostMemory final : public SharedMemory {
 public:
  SharedHostMemory(std::size_t bytes, const std::string& handle) : file_(handle), bytes_(bytes) {
    if (handle.empty())
      check_call(ftruncate(file_.descriptor(), static_cast<off_t>(bytes)) == 0, "sizing shared memory");
    data_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file_.descriptor(), 0);
    check_call(data_ != MAP_FAILED, "mapping shared memory");
  }
  ~SharedHostMemory() override {
    if (munmap(data_, bytes_) != 0) std::perror("lockstep: unmapping shared memory");
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }
  std::string handle() const override { return fmt::format("/proc/{}/fd/{}", getpid(), file_.descriptor()); }

 private:
  MemoryFile file_;
  std::size_t bytes_;
  void* data_ = nullptr;
};

}  // namespace

std::unique_ptr<SharedMemory> share_memory(SharedPlace place, DeviceKind device, std::size_t bytes,
                                           const std::string& handle) {
  if constexpr (kCudaBuilt) {
    if (device == DeviceKind::cuda && place == SharedPlace::device) return share_gpu_memory(bytes, handle);
    if (device == DeviceKind::cuda) return pin(std::make_unique<SharedHostMemory>(bytes, handle), bytes);
  }
  return std::make_unique<SharedHostMemory>(bytes, handle);  // which is also a CPU's device memory
}

}  // namespace lockstep
