// A training step makes dozens of tensors. cudaMalloc takes up to milliseconds and cudaFree waits for the whole GPU, so
// memory is taken from the driver in large segments, cut into blocks, and kept.
//
// The host frees a block while the GPU may not even have started on it. That is safe because each stream has its own
// blocks: whoever gets the block next is queued behind its last user. A block that another stream used too is held
// back until an event shows that this stream has passed it.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <vector>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

struct AllocatorStatistics {
  std::size_t live_bytes = 0;  // handed out, or freed and still in use on another stream
  std::size_t peak_live_bytes = 0;
  std::size_t reserved_bytes = 0;  // taken from the driver
  std::size_t peak_reserved_bytes = 0;
  Index allocations = 0;
  Index driver_allocations = 0;
  Index flushes = 0;
};

struct AllocatorOptions {
  const char* name = "device";
  std::optional<std::size_t> limit_bytes;  // the most to take from the driver
  // Called after each call into the driver, on its thread, with the time it began.
  std::function<void(Clock::time_point)> on_driver_call;
};

class OutOfMemory : public std::runtime_error {
 public:
  OutOfMemory(const AllocatorOptions& allocator, const AllocatorStatistics& then, std::size_t wanted_bytes);

  std::string allocator_name;
  std::string shortfall;  // the message without its remedy
  AllocatorStatistics statistics;
};

class CachingAllocator;

// Owns a block. It must not outlive its allocator or its streams.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  std::span<std::byte> bytes() const { return bytes_; }
  std::byte* data() const { return bytes_.data(); }
  // Declares work on the buffer by a stream that it was not allocated for.
  void used_on(Stream& stream);

 private:
  friend class CachingAllocator;
  void swap(Buffer& other) noexcept;

  CachingAllocator* allocator_ = nullptr;
  std::span<std::byte> bytes_;
  std::vector<Stream*> other_streams_;
};

// Thread-safe.
class CachingAllocator : public Immovable {
 public:
  CachingAllocator(Device& device, MemorySource& upstream, AllocatorOptions options = {});
  ~CachingAllocator() override;

  // For work queued on `stream`. Aligned to 256 bytes. Throws OutOfMemory if a flush makes no room.
  Buffer allocate(std::size_t bytes, Stream& stream) { return allocate_for(bytes, &stream); }
  // For the host to write at once. Each stream that then reads it must be declared with used_on().
  Buffer allocate_for_host(std::size_t bytes) { return allocate_for(bytes, nullptr); }

  // Waits for freed blocks that are still in use, and gives every unused segment back to the driver.
  void flush();
  virtual AllocatorStatistics statistics() const;

  // A graph uses blocks that the host has long freed. It can be replayed while the stream's taken blocks are the same
  // as when it was recorded, and there has been no flush.
  using TakenBlocks = std::vector<std::pair<const std::byte*, std::size_t>>;
  TakenBlocks taken_blocks(const Stream& stream) const;
  // While one lives, a graph can be recorded and launched: a flush by its own thread is counted but frees nothing, and
  // one by another thread waits.
  class FlushGuard : public Immovable {
   public:
    explicit FlushGuard(CachingAllocator& allocator) : allocator_(allocator) { set(std::this_thread::get_id()); }
    ~FlushGuard() override { set(std::nullopt); }

   private:
    void set(std::optional<std::thread::id> guarding);

    CachingAllocator& allocator_;
  };

 protected:
  // How much to take from the driver when no free block has room for `bytes`.
  virtual std::size_t segment_size(std::size_t bytes) const;
  virtual void release(std::byte* address, std::span<Stream* const> other_streams);

 private:
  friend class Buffer;

  // Small blocks have their own segments, so that a long-lived one cannot pin a large segment.
  using Pool = std::pair<Stream*, bool>;
  struct Block {
    std::size_t bytes = 0;
    std::byte* segment = nullptr;
    Pool pool;
    bool free = false;
  };
  using Blocks = std::map<std::byte*, Block>;
  using FreeKey = std::tuple<Pool, std::size_t, std::byte*>;
  struct HeldBack {
    std::byte* address = nullptr;
    std::vector<std::unique_ptr<Event>> events;
  };

  Buffer allocate_for(std::size_t bytes, Stream* stream);

  Blocks::iterator take_best_fit(Pool pool, std::size_t bytes);
  Blocks::iterator add_segment(Pool pool, std::size_t bytes);
  void make_free(Blocks::iterator block);
  void reclaim_held_back();
  void return_unused_segments();
  static FreeKey key_of(Blocks::const_iterator block) {
    return {block->second.pool, block->second.bytes, block->first};
  }

  Device& device_;
  MemorySource& upstream_;
  AllocatorOptions options_;
  mutable std::mutex mutex_;
  Blocks blocks_;           // by address, so that neighbours in memory are neighbours here
  std::set<FreeKey> free_;  // by pool and size, so that the best fit is a lower bound
  std::vector<HeldBack> held_back_;
  std::vector<std::unique_ptr<Event>> spare_events_;
  std::optional<std::thread::id> guarding_;
  std::condition_variable_any unguarded_;
  AllocatorStatistics statistics_;
};

template <class Allocator>
std::unique_ptr<CachingAllocator> make_allocator(Device& device, MemorySource& upstream, AllocatorOptions options) {
  return std::make_unique<Allocator>(device, upstream, std::move(options));
}

}  // namespace lockstep
