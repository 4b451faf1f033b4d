#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

#include "api/lockstep_labs.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/random.hpp"
#include "labs/checks/checks.hpp"

namespace lockstep::lab {
namespace {

constexpr std::size_t kKibibyte = 1024;
constexpr std::size_t kBlockAlignment = 256;

std::uintptr_t number_of(const std::byte* address) { return std::bit_cast<std::uintptr_t>(address); }
double in_mib(std::size_t bytes) { return static_cast<double>(bytes) / kMebibyte; }

// The student's allocator, between a caller and a driver that both watch it. The driver's segments lie end to end, as a
// real one's may, and as on a GPU the host cannot touch them.
class AllocatorTrial final : private MemorySource {
 public:
  AllocatorTrial(Checker& checker, const std::string& description, std::size_t capacity = SIZE_MAX / 2)
      : checker_(checker), capacity_(capacity) {
    checker.begin(description);
    allocator_ = checker.solution<entry::Allocator>()(*this);
  }

  // Null if the allocator found no room.
  std::byte* try_take(std::size_t bytes) {
    std::byte* const block = allocator_->allocate(bytes);
    if (block != nullptr) note_block(number_of(block), bytes);
    return block;
  }

  std::byte* take(std::size_t bytes) {
    std::byte* const block = try_take(bytes);
    if (block == nullptr) {
      checker_.fail(
          "allocate({}) returned null, with {:g} MiB in use and {:g} MiB taken from the driver.{}", bytes,
          in_mib(live_), in_mib(reserved_),
          refused_ ? " When the driver is full, give back the segments that are all free, and ask again." : "");
    }
    return block;
  }

  void give(std::byte* block) {
    live_ -= blocks_.extract(number_of(block)).mapped();
    allocator_->release(block);
  }

  void destroy_allocator() { allocator_.reset(); }
  Index driver_calls() const { return allocations_ + releases_; }
  std::string calls_text() const {
    return fmt::format("{} to the driver's allocate and {} to its release", counted(allocations_, "call"), releases_);
  }
  void forget_calls() { allocations_ = releases_ = 0; }
  std::size_t reserved() const { return reserved_; }
  std::size_t peak_reserved() const { return peak_reserved_; }
  std::size_t peak_live() const { return peak_live_; }

 private:
  using Ranges = std::map<std::uintptr_t, std::size_t>;

  std::byte* allocate(std::size_t bytes) override {
    ++allocations_;
    refused_ = bytes > capacity_ - reserved_;
    if (refused_) return nullptr;
    const std::uintptr_t address =
        std::exchange(next_, next_ + round_up(std::max<std::size_t>(bytes, 1), kBlockAlignment));
    segments_[address] = bytes;
    peak_reserved_ = std::max(peak_reserved_, reserved_ += bytes);
    return std::bit_cast<std::byte*>(address);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): fail() throws only on its way to ending the process
  void release(std::byte* memory) noexcept override {
    ++releases_;
    const auto segment = segments_.find(number_of(memory));
    if (segment == segments_.end()) {
      checker_.fail(
          "You gave the driver {} to release. It takes back only whole segments, each once, by the address that it "
          "gave.",
          place_of(number_of(memory)));
    }
    const auto block = blocks_.lower_bound(segment->first);
    if (block != blocks_.end() && block->first < segment->first + segment->second)
      checker_.fail("You gave a segment back to the driver while a block of {} bytes in it is in use.", block->second);
    reserved_ -= segment->second;
    segments_.erase(segment);
  }

  static Ranges::const_iterator holder_of(const Ranges& ranges, std::uintptr_t address) {
    auto range = ranges.upper_bound(address);
    if (range == ranges.begin()) return ranges.end();
    --range;
    return address < range->first + range->second ? range : ranges.end();
  }

  std::string place_of(std::uintptr_t address) const {
    const auto segment = holder_of(segments_, address);
    return segment == segments_.end()
               ? "an address that is in no segment that you hold"
               : fmt::format("byte {} of a segment of {} bytes", address - segment->first, segment->second);
  }

  void note_block(std::uintptr_t address, std::size_t bytes) {
    const std::string call = fmt::format("allocate({}) returned {}", bytes, place_of(address));
    const auto segment = holder_of(segments_, address);
    if (segment == segments_.end()) checker_.fail("{}. All memory must come from the driver.", call);
    if (address % kBlockAlignment != 0)
      checker_.fail("{}, which is no multiple of {}. Round every size up.", call, kBlockAlignment);
    if (address + bytes > segment->first + segment->second) {
      checker_.fail(
          "{}, so the block goes past that segment's end. Is the free block large enough? Did you merge the blocks of "
          "two segments that happen to touch?",
          call);
    }
    auto other = holder_of(blocks_, address);
    if (other == blocks_.end()) other = blocks_.lower_bound(address);
    if (other != blocks_.end() && other->first < address + bytes) {
      checker_.fail("{}. That overlaps the block of {} bytes at byte {}, which is still in use.", call, other->second,
                    other->first - segment->first);
    }
    blocks_[address] = bytes;
    peak_live_ = std::max(peak_live_, live_ += bytes);
  }

  Checker& checker_;
  std::size_t capacity_;
  std::uintptr_t next_ = std::uintptr_t{1} << 55;  // no process has memory here
  Ranges segments_;
  Ranges blocks_;
  std::size_t reserved_ = 0;
  std::size_t peak_reserved_ = 0;
  std::size_t live_ = 0;
  std::size_t peak_live_ = 0;
  Index allocations_ = 0;
  Index releases_ = 0;
  bool refused_ = false;
  std::unique_ptr<MemorySource> allocator_;  // last, as its destructor calls the driver
};

// Forward keeps an activation for each layer. Backward frees them last first, each after making a gradient.
void take_a_step(AllocatorTrial& trial, std::size_t rows) {
  constexpr std::array<std::size_t, 6> kRowBytes{64, 2048, 2048, 4096, 1000, 40};
  std::vector<std::byte*> kept;
  kept.reserve(kRowBytes.size());
  for (const std::size_t bytes : kRowBytes) kept.push_back(trial.take(rows * bytes));
  std::byte* gradient = trial.take(4);
  for (; !kept.empty(); kept.pop_back()) {
    trial.give(std::exchange(gradient, trial.take(rows * kRowBytes.at(kept.size() - 1))));
    trial.give(kept.back());
  }
  trial.give(gradient);
}

void sound_blocks(Checker& checker) {
  AllocatorTrial trial(checker, "2000 blocks of 1 byte to 8 MiB, taken and released in a random order");
  const RandomKey key(0, RandomUse::data);
  std::array<std::byte*, 24> slots{};
  for (int turn = 0; turn < 2000; ++turn) {
    const RandomKey draw = key.child(turn);
    std::byte*& slot = slots.at(draw.child(0).below(slots.size()));
    if (slot != nullptr) trial.give(slot);
    slot = trial.take(1 + draw.child(1).below(std::size_t{256} << draw.child(2).below(16)));
  }
  for (std::byte* block : slots) trial.give(block);
}

void reuses(Checker& checker) {
  AllocatorTrial trial(checker, "training steps that all take and release the same 13 blocks");
  for (int step = 0; step < 3; ++step) take_a_step(trial, 700);
  trial.forget_calls();
  take_a_step(trial, 700);
  if (trial.driver_calls() == 0) return;
  checker.fail("The fourth step still makes {}. Keep the blocks that are released, and hand them out again.",
               trial.calls_text());
}

void splits(Checker& checker) {
  AllocatorTrial trial(checker, "1000 blocks of 4 KiB, all in use at once");
  std::vector<std::byte*> blocks(1000);
  for (std::byte*& block : blocks) block = trial.take(4 * kKibibyte);
  if (trial.driver_calls() > 4) {
    checker.fail(
        "They take {}, though they fit in two segments of 2 MiB. Cut each block from a free one, and keep the rest.",
        trial.calls_text());
  }
  for (std::byte* block : blocks) trial.give(block);
}

void merges(Checker& checker) {
  for (const bool first_to_last : {true, false}) {
    AllocatorTrial trial(checker, fmt::format("32 blocks of 64 KiB, released from the {}, and then two blocks of 1 MiB",
                                              first_to_last ? "first to the last" : "last to the first"));
    std::vector<std::byte*> blocks(32);
    for (std::byte*& block : blocks) block = trial.take(64 * kKibibyte);
    if (!first_to_last) std::ranges::reverse(blocks);
    for (std::byte* block : blocks) trial.give(block);
    trial.forget_calls();
    const std::array large{trial.take(kMebibyte), trial.take(kMebibyte)};
    if (trial.driver_calls() > 0) {
      checker.fail(
          "You ask the driver for more, though 2 MiB are free in one piece. Merge a released block with the free block "
          "before it, and with the one after it.");
    }
    for (std::byte* block : large) trial.give(block);
  }
}

void bounded_reserve(Checker& checker) {
  constexpr std::size_t kMostTimesThePeak = 3;
  AllocatorTrial trial(checker, "300 training steps, each with a batch of another size");
  const RandomKey key(1, RandomUse::data);
  for (int step = 0; step < 300; ++step) take_a_step(trial, 400 + key.child(step).below(400));
  const std::string counts = fmt::format("At most {:.1f} MiB are in use, and you hold {:.1f} MiB, after {}.",
                                         in_mib(trial.peak_live()), in_mib(trial.peak_reserved()), trial.calls_text());
  if (trial.peak_reserved() > kMostTimesThePeak * trial.peak_live() + 32 * kMebibyte) {
    checker.fail("{} Take the smallest free block that is large enough, even if its size is not the same.", counts);
  }
  checker.result(counts);
}

void survives_a_full_driver(Checker& checker) {
  AllocatorTrial trial(
      checker,
      "a driver that has 100 MiB: 1 KiB stays in use, two blocks of 40 MiB are taken and released, and "
      "then 70 MiB are wanted",
      100 * kMebibyte);
  std::byte* const small = trial.take(kKibibyte);
  for (std::byte* block : {trial.take(40 * kMebibyte), trial.take(40 * kMebibyte)}) trial.give(block);
  std::byte* const large = trial.take(70 * kMebibyte);
  checker.begin("a driver that has 100 MiB, of which 70 are in use: 70 more are wanted, and then 1 KiB");
  trial.try_take(70 * kMebibyte);  // anything but null overlaps a block or lies in no segment
  for (std::byte* block : {trial.take(kKibibyte), small, large}) trial.give(block);
}

void returns_everything(Checker& checker) {
  AllocatorTrial trial(checker, "one training step, after which the allocator is destroyed");
  take_a_step(trial, 700);
  trial.destroy_allocator();
  if (trial.reserved() > 0)
    checker.fail("The destructor leaves {:.1f} MiB that never go back to the driver.", in_mib(trial.reserved()));
}

}  // namespace

Checks allocator_checks() {
  static constexpr std::array kChecks{Check{"Blocks are aligned, large enough and apart", sound_blocks},
                                      Check{"A step like the last one does not call the driver", reuses},
                                      Check{"Small blocks share a segment", splits},
                                      Check{"Free neighbours merge", merges},
                                      Check{"Changing sizes do not make the cache grow for ever", bounded_reserve},
                                      Check{"When the driver is full, the cache makes room", survives_a_full_driver},
                                      Check{"The destructor returns every segment", returns_everything}};
  return kChecks;
}

}  // namespace lockstep::lab
