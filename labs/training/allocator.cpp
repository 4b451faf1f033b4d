#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>

#include "api/lockstep_labs.hpp"
#include "labs/training/parts.hpp"

namespace lockstep::lab {
namespace {

// Counts and times what the student's cache asks of the driver.
class WatchedDriver final : public MemorySource {
 public:
  WatchedDriver(MemorySource& driver, std::function<void(Clock::time_point)> on_call)
      : driver_(driver), on_call_(std::move(on_call)) {}

  std::byte* allocate(std::size_t bytes) override {
    const Clock::time_point start = Clock::now();
    std::byte* const segment = driver_.allocate(bytes);
    on_call_(start);
    if (segment == nullptr) return nullptr;
    const std::lock_guard lock(mutex_);
    sizes_[segment] = bytes;
    ++counts_.driver_allocations;
    counts_.reserved_bytes += bytes;
    counts_.peak_reserved_bytes = std::max(counts_.peak_reserved_bytes, counts_.reserved_bytes);
    return segment;
  }

  void release(std::byte* memory) noexcept override {
    const Clock::time_point start = Clock::now();
    driver_.release(memory);
    on_call_(start);
    const std::lock_guard lock(mutex_);
    counts_.reserved_bytes -= sizes_[memory];
    sizes_.erase(memory);
  }

  AllocatorStatistics counts() const {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

 private:
  MemorySource& driver_;
  std::function<void(Clock::time_point)> on_call_;
  mutable std::mutex mutex_;
  std::map<std::byte*, std::size_t> sizes_;
  AllocatorStatistics counts_;
};

// A base class, so that it is made before the allocator that draws on it and outlives that.
struct OwnCache {
  OwnCache(entry::Allocator make, MemorySource& upstream, const AllocatorOptions& options)
      : driver(upstream, options.on_driver_call), cache(make(driver)) {}

  WatchedDriver driver;
  std::unique_ptr<MemorySource> cache;
};

// Keeps nothing itself: each tensor's memory comes from the student's cache, and goes straight back to it.
class AllocatorOverOwnCache final : private OwnCache, public CachingAllocator {
 public:
  AllocatorOverOwnCache(entry::Allocator make, Device& device, MemorySource& upstream, const AllocatorOptions& options)
      : OwnCache(make, upstream, options), CachingAllocator(device, *cache, {.name = options.name}) {}

  AllocatorStatistics statistics() const override {
    const AllocatorStatistics tensors = CachingAllocator::statistics();
    AllocatorStatistics all = driver.counts();
    all.live_bytes = tensors.live_bytes;
    all.peak_live_bytes = tensors.peak_live_bytes;
    all.allocations = tensors.allocations;
    return all;
  }

 private:
  std::size_t segment_size(std::size_t bytes) const override { return bytes; }
  void release(std::byte* address, std::span<Stream* const> other_streams) override {
    CachingAllocator::release(address, other_streams);
    flush();
  }
};

}  // namespace

void use_allocator(const Solution& solution, TrainingParts& parts) {
  parts.platform.new_allocator = [&solution](Device& device, MemorySource& upstream,
                                             const AllocatorOptions& options) -> std::unique_ptr<CachingAllocator> {
    if (std::string_view(options.name) != name_of(device.info().kind))  // the loader's pinned memory
      return make_allocator<CachingAllocator>(device, upstream, options);
    return std::make_unique<AllocatorOverOwnCache>(solution.entry<entry::Allocator>(), device, upstream, options);
  };
}

}  // namespace lockstep::lab
