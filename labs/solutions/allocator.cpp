// A solution of the lab on a caching allocator.
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <lockstep_labs.hpp>
#include <map>

namespace {

using namespace lockstep;

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kSmallestSegment = 2 * kMebibyte;

class MyAllocator final : public MemorySource {
 public:
  explicit MyAllocator(MemorySource& driver) : driver_(driver) {}
  ~MyAllocator() override { return_free_segments(); }

  std::byte* allocate(std::size_t bytes) override {
    bytes = round_up(bytes, kAlignment);
    auto found = best_fit(bytes);
    if (found == blocks_.end()) found = add_segment(std::max(bytes, kSmallestSegment));
    if (found == blocks_.end()) return nullptr;

    auto& [address, block] = *found;
    if (block.bytes > bytes) blocks_[address + bytes] = {block.bytes - bytes, block.segment, true};
    block = {bytes, block.segment, false};
    return address;
  }

  void release(std::byte* memory) noexcept override {
    const auto block = blocks_.find(memory);
    block->second.free = true;
    merge_with_next(block);
    if (block != blocks_.begin()) merge_with_next(std::prev(block));
  }

 private:
  struct Block {
    std::size_t bytes = 0;
    std::byte* segment = nullptr;
    bool free = false;
  };
  using Blocks = std::map<std::byte*, Block>;  // by address, so that neighbours in memory are neighbours here

  Blocks::iterator best_fit(std::size_t bytes) {
    auto best = blocks_.end();
    for (auto each = blocks_.begin(); each != blocks_.end(); ++each) {
      if (!each->second.free || each->second.bytes < bytes) continue;
      if (best == blocks_.end() || each->second.bytes < best->second.bytes) best = each;
    }
    return best;
  }

  Blocks::iterator add_segment(std::size_t bytes) {
    std::byte* segment = driver_.allocate(bytes);
    if (segment == nullptr) {
      return_free_segments();
      segment = driver_.allocate(bytes);
    }
    return segment == nullptr ? blocks_.end() : blocks_.emplace(segment, Block{bytes, segment, true}).first;
  }

  bool has_next_in_segment(Blocks::iterator block) {
    const auto next = std::next(block);
    return next != blocks_.end() && next->second.segment == block->second.segment;
  }

  void merge_with_next(Blocks::iterator block) {
    const auto next = std::next(block);
    if (!has_next_in_segment(block) || !block->second.free || !next->second.free) return;
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }

  void return_free_segments() {
    for (auto each = blocks_.begin(); each != blocks_.end();) {
      const bool is_unused = each->second.free && each->first == each->second.segment && !has_next_in_segment(each);
      if (is_unused) driver_.release(each->first);
      each = is_unused ? blocks_.erase(each) : std::next(each);
    }
  }

  MemorySource& driver_;
  Blocks blocks_;
};

}  // namespace

LOCKSTEP_LAB(allocator, MyAllocator);
