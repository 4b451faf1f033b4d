#include <thread>

#include "engine/faults/mistakes.hpp"

namespace lockstep {
namespace {

// Asks the driver for exactly each block, and gives each back as soon as its streams have finished with it.
class UncachedAllocator final : public CachingAllocator {
 public:
  using CachingAllocator::CachingAllocator;

 private:
  std::size_t segment_size(std::size_t bytes) const override { return bytes; }
  void release(std::byte* address, std::span<Stream* const> other_streams) override {
    CachingAllocator::release(address, other_streams);
    flush();
  }
};

}  // namespace

PlatformOptions with_mistakes(PlatformOptions options, const Mistakes& mistakes) {
  if (mistakes.raw_allocation) options.new_allocator = make_allocator<UncachedAllocator>;
  const std::chrono::duration<double> delay(mistakes.slow_start_seconds);
  if (delay.count() > 0) options.on_connected = [delay] { std::this_thread::sleep_for(delay); };
  return options;
}

}  // namespace lockstep
