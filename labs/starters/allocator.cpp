// A caching allocator. The lab's page is docs/course/labs/allocator.md.
// Check this file with `lockstep lab check FILE`.
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <lockstep_labs.hpp>
#include <map>
#include <vector>

namespace {

using namespace lockstep;

[[maybe_unused]] constexpr std::size_t kAlignment = 256;                  // of every block that you hand out
[[maybe_unused]] constexpr std::size_t kSmallestSegment = 2 * kMebibyte;  // to ask the driver for

// As it stands this is correct, but it caches nothing: every call goes to the driver, which is slow.
//
//   driver_.allocate(bytes)   Returns a segment that is aligned to 256 bytes, or nullptr if the driver is full.
//   driver_.release(segment)  Takes back a whole segment, by the address that allocate returned.
//   round_up(bytes, 256)      The next multiple of 256.
//
// The memory is a GPU's. You may add to its addresses and compare them, but not read or write there.
class MyAllocator final : public MemorySource {
 public:
  explicit MyAllocator(MemorySource& driver) : driver_(driver) {}

  // TODO 5: write a destructor that gives every segment back. All blocks have been released by then.

  // Returns a block of at least `bytes`, which is never 0. Returns nullptr if there is no room.
  std::byte* allocate(std::size_t bytes) override {
    // TODO 1: take the smallest free block that is large enough. Only if there is none, get a new segment.
    // TODO 2: if the block is larger than needed, split it, and keep the rest as a free block.
    // TODO 4: if the driver is full, give back the segments that are all free, and ask again.
    return driver_.allocate(bytes);
  }

  // `memory` came from allocate, and has not been released yet.
  void release(std::byte* memory) noexcept override {
    // TODO 3: keep the block, and merge it with its free neighbours in the same segment.
    driver_.release(memory);
  }

 private:
  MemorySource& driver_;
};

}  // namespace

LOCKSTEP_LAB(allocator, MyAllocator);
