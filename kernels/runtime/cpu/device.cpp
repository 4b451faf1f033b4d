// The CPU as a device. Compute and copies run at once on the calling thread; the exchange stream has its own thread,
// which is what lets an MPI allreduce make progress during backward.
#include <fmt/format.h>
#include <sys/mman.h>

#include <Eigen/Core>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <future>
#include <optional>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/cpu/recordable_stream.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/first_failure.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {
namespace {

class CpuEvent final : public Event {
 public:
  bool done() const override {
    return !reached.valid() || reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  double ms_since(const Event& earlier) const override {
    return ms_between(static_cast<const CpuEvent&>(earlier).reached.get(), reached.get());
  }

  std::shared_future<Clock::time_point> reached;
};

class CpuStream final : public RecordableStream {
 public:
  CpuStream(const DeviceInfo& info, bool threaded) : info_(info) {
    if (threaded) worker_.emplace();
  }

  const DeviceInfo& device() const override { return info_; }

  void record(Event& event) override {
    if (recorded_ != nullptr) return call([this, &event] { record(event); });
    auto& reached = static_cast<CpuEvent&>(event).reached;
    if (worker_) {
      reached = worker_->submit([] { return Clock::now(); });
    } else {
      std::promise<Clock::time_point> now;
      now.set_value(Clock::now());
      reached = now.get_future();
    }
  }

  void wait(const Event& event) override {
    const auto reached = static_cast<const CpuEvent&>(event).reached;
    if (reached.valid()) call([reached] { reached.wait(); });
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) call([=] { std::memcpy(to, from, bytes); });
  }

  void zero(void* to, std::size_t bytes) override {
    if (bytes > 0) call([=] { std::memset(to, 0, bytes); });
  }

  void call(std::function<void()> work) override {
    if (recorded_ != nullptr) return recorded_->push_back(std::move(work));
    if (!worker_) return work();
    worker_->submit([this, work = std::move(work)] { failure_.run(work); });
  }

  void check() override { failure_.rethrow(); }

  void synchronize() override {
    require(recorded_ == nullptr, "a graph's work does not wait for its stream");
    if (worker_) worker_->submit([] {}).wait();
    check();
  }

 private:
  const DeviceInfo& info_;
  FirstFailure failure_;
  std::optional<WorkerThread> worker_;
};

// The CPU's driver is the operating system. Pages are mapped at once, as cudaMalloc's are, so that their cost falls to
// the allocation and not to the kernel that first touches them.
class SystemMemory final : public MemorySource {
 public:
  std::byte* allocate(std::size_t bytes) override {
    const std::size_t mapped = kHeader + bytes;
    void* memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    *static_cast<std::size_t*>(memory) = mapped;
    return static_cast<std::byte*>(memory) + kHeader;
  }

  void release(std::byte* memory) noexcept override {
    if (memory == nullptr) return;
    void* mapping = memory - kHeader;
    if (munmap(mapping, *static_cast<std::size_t*>(mapping)) != 0) std::perror("lockstep: returning memory");
  }

 private:
  static constexpr std::size_t kHeader = 256;  // holds the size, and keeps the alignment
};

std::string processor_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

std::string eigen_version() {
  return fmt::format("Eigen {}.{}.{} with {}-bit vectors", EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION,
                     EIGEN_MINOR_VERSION, 8 * EIGEN_MAX_ALIGN_BYTES);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : info_{.kind = DeviceKind::cpu,
              .name = processor_name(),
              .libraries = eigen_version(),
              .multiprocessors = threads} {}

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Stream> make_stream(StreamRole role) override {
    return std::make_unique<CpuStream>(info_, role == StreamRole::exchange || role == StreamRole::background);
  }
  std::unique_ptr<Event> make_event(EventUse /*use*/) override { return std::make_unique<CpuEvent>(); }
  MemorySource& memory() override { return memory_; }
  MemorySource& pinned_memory() override { return memory_; }

 private:
  DeviceInfo info_;
  SystemMemory memory_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(int threads) {
  require(threads > 0, "a CPU device has a thread");
  return std::make_unique<CpuDevice>(threads);
}

}  // namespace lockstep
