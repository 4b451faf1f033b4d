#include "engine/memory/caching_allocator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <thread>

#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kGranule = 512;
constexpr std::size_t kLargestSmallBlock = kMebibyte;
constexpr std::size_t kSmallSegment = 2 * kMebibyte;
constexpr std::size_t kLeastLargeSegment = 20 * kMebibyte;

bool all_done(const std::vector<std::unique_ptr<Event>>& events) {
  return std::ranges::all_of(events, [](const auto& event) { return event->done(); });
}

std::string shortfall_of(const AllocatorOptions& allocator, const AllocatorStatistics& then, std::size_t wanted_bytes) {
  const auto mib = [](std::size_t bytes) { return static_cast<double>(bytes) / kMebibyte; };
  return fmt::format(
      "out of {} memory{}: {:.1f} MiB more are needed, with {:.1f} MiB in use", allocator.name,
      allocator.limit_bytes ? fmt::format(" ({} {:g})", setting::kMemoryLimit, mib(*allocator.limit_bytes)) : "",
      mib(wanted_bytes), mib(then.live_bytes));
}

}  // namespace

OutOfMemory::OutOfMemory(const AllocatorOptions& allocator, const AllocatorStatistics& then, std::size_t wanted_bytes)
    : std::runtime_error(fmt::format(
          "{}. If no batch has run yet, the model is too large: lower {} or {}. Otherwise lower {}",
          shortfall_of(allocator, then, wanted_bytes), setting::kHidden, setting::kLayers, setting::kBatch)),
      allocator_name(allocator.name),
      shortfall(shortfall_of(allocator, then, wanted_bytes)),
      statistics(then) {}

Buffer::~Buffer() {
  if (allocator_ == nullptr) return;
  try {
    allocator_->release(data(), other_streams_);
  } catch (const std::exception&) {
    // Only a failed device gets here, and its next use reports that. The block is simply never reused.
  }
}

void Buffer::used_on(Stream& stream) {
  if (std::ranges::find(other_streams_, &stream) == other_streams_.end()) other_streams_.push_back(&stream);
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(allocator_, other.allocator_);
  std::swap(bytes_, other.bytes_);
  std::swap(other_streams_, other.other_streams_);
}

CachingAllocator::CachingAllocator(Device& device, MemorySource& upstream, AllocatorOptions options)
    : device_(device), upstream_(upstream), options_(std::move(options)) {}

CachingAllocator::~CachingAllocator() {
  for (const auto& [address, block] : blocks_) {
    if (address == block.segment) upstream_.release(address);
  }
}

Buffer CachingAllocator::allocate_for(std::size_t bytes, Stream* stream) {
  Buffer buffer;
  if (bytes == 0) return buffer;
  const std::size_t rounded = round_up(bytes, kGranule);
  const Pool pool{stream, rounded <= kLargestSmallBlock};

  const std::lock_guard lock(mutex_);
  reclaim_held_back();
  auto block = take_best_fit(pool, rounded);
  if (block == blocks_.end()) block = add_segment(pool, rounded);

  if (const std::size_t rest = block->second.bytes - rounded; rest > 0) {
    block->second.bytes = rounded;
    const Block remainder{.bytes = rest, .segment = block->second.segment, .pool = pool, .free = true};
    free_.insert(key_of(blocks_.emplace(block->first + rounded, remainder).first));
  }
  ++statistics_.allocations;
  statistics_.live_bytes += rounded;
  statistics_.peak_live_bytes = std::max(statistics_.peak_live_bytes, statistics_.live_bytes);
  buffer.allocator_ = this;
  buffer.bytes_ = {block->first, bytes};
  return buffer;
}

// With lengths that change, each record batch would need a new segment a little larger than the last. Four sizes to a
// doubling leave room for the next record, so the reserve levels off early. Outgrown segments stay until a flush.
std::size_t CachingAllocator::segment_size(std::size_t bytes) const {
  if (bytes <= kLargestSmallBlock) return kSmallSegment;
  return std::max(kLeastLargeSegment, round_up(bytes, std::bit_floor(bytes) / 4));
}

void CachingAllocator::release(std::byte* address, std::span<Stream* const> other_streams) {
  const std::lock_guard lock(mutex_);
  if (other_streams.empty()) return make_free(blocks_.find(address));

  HeldBack held{.address = address};
  for (Stream* stream : other_streams) {
    if (spare_events_.empty()) spare_events_.push_back(device_.make_event(EventUse::ordering));
    stream->record(*spare_events_.back());
    held.events.push_back(std::move(spare_events_.back()));
    spare_events_.pop_back();
  }
  held_back_.push_back(std::move(held));
}

void CachingAllocator::flush() {
  const std::lock_guard lock(mutex_);
  return_unused_segments();
}

AllocatorStatistics CachingAllocator::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

CachingAllocator::TakenBlocks CachingAllocator::taken_blocks(const Stream& stream) const {
  const std::lock_guard lock(mutex_);
  TakenBlocks taken;
  for (const auto& [address, block] : blocks_) {
    if (!block.free && block.pool.first == &stream) taken.emplace_back(address, block.bytes);
  }
  return taken;
}

void CachingAllocator::FlushGuard::set(std::optional<std::thread::id> guarding) {
  const std::lock_guard lock(allocator_.mutex_);
  allocator_.guarding_ = guarding;
  allocator_.unguarded_.notify_all();
}

CachingAllocator::Blocks::iterator CachingAllocator::take_best_fit(Pool pool, std::size_t bytes) {
  const auto fit = free_.lower_bound({pool, bytes, nullptr});
  if (fit == free_.end() || std::get<Pool>(*fit) != pool) return blocks_.end();
  const auto block = blocks_.find(std::get<std::byte*>(*fit));
  free_.erase(fit);
  block->second.free = false;
  return block;
}

CachingAllocator::Blocks::iterator CachingAllocator::add_segment(Pool pool, std::size_t bytes) {
  const auto ask_driver = [&](std::size_t size) -> std::byte* {
    if (statistics_.reserved_bytes + size > options_.limit_bytes.value_or(SIZE_MAX)) return nullptr;
    const Clock::time_point start = Clock::now();
    std::byte* memory = upstream_.allocate(size);
    if (options_.on_driver_call) options_.on_driver_call(start);
    return memory;
  };
  // Under a small limit, one half-empty segment must not take it all.
  const std::size_t most_spare = options_.limit_bytes.value_or(SIZE_MAX) / 32 / kGranule * kGranule;
  std::size_t size = std::min(segment_size(bytes), bytes + most_spare);
  std::byte* segment = ask_driver(size);
  if (segment == nullptr) {
    return_unused_segments();
    if (const auto fit = take_best_fit(pool, bytes); fit != blocks_.end()) return fit;  // was held back until now
    size = bytes;
    segment = ask_driver(size);
  }
  if (segment == nullptr) throw OutOfMemory(options_, statistics_, bytes);
  ++statistics_.driver_allocations;
  statistics_.reserved_bytes += size;
  statistics_.peak_reserved_bytes = std::max(statistics_.peak_reserved_bytes, statistics_.reserved_bytes);
  return blocks_.emplace(segment, Block{.bytes = size, .segment = segment, .pool = pool}).first;
}

void CachingAllocator::make_free(Blocks::iterator block) {
  statistics_.live_bytes -= block->second.bytes;
  const auto mergeable = [&](Blocks::iterator other) {
    return other != blocks_.end() && other->second.free && other->second.segment == block->second.segment;
  };
  if (const auto next = std::next(block); mergeable(next)) {
    free_.erase(key_of(next));
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && mergeable(std::prev(block))) {
    const auto previous = std::prev(block);
    free_.erase(key_of(previous));
    previous->second.bytes += block->second.bytes;
    blocks_.erase(block);
    block = previous;
  }
  block->second.free = true;
  free_.insert(key_of(block));
}

void CachingAllocator::reclaim_held_back() {
  for (HeldBack& held : held_back_) {
    if (!all_done(held.events)) continue;
    make_free(blocks_.find(held.address));
    std::ranges::move(held.events, std::back_inserter(spare_events_));
    held.events.clear();
  }
  std::erase_if(held_back_, [](const HeldBack& held) { return held.events.empty(); });
}

void CachingAllocator::return_unused_segments() {
  ++statistics_.flushes;
  if (guarding_ == std::this_thread::get_id()) return;
  unguarded_.wait(mutex_, [this] { return !guarding_; });
  for (reclaim_held_back(); !held_back_.empty(); reclaim_held_back()) std::this_thread::yield();

  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto next = std::next(block);
    const bool whole_segment =
        block->first == block->second.segment && (next == blocks_.end() || next->second.segment != block->first);
    if (block->second.free && whole_segment) {
      if (Stream* stream = block->second.pool.first) stream->synchronize();  // "free" holds only in stream order
      free_.erase(key_of(block));
      const Clock::time_point start = Clock::now();
      upstream_.release(block->first);
      if (options_.on_driver_call) options_.on_driver_call(start);
      statistics_.reserved_bytes -= block->second.bytes;
      blocks_.erase(block);
    }
    block = next;
  }
}

}  // namespace lockstep
