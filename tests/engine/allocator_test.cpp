#include <gmock/gmock.h>

#include <future>

#include "engine/faults/mistakes.hpp"
#include "engine/memory/caching_allocator.hpp"
#include "kernels/runtime/random.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/fake_device.hpp"

namespace lockstep::testing {
namespace {

class Allocator : public ::testing::Test {
 protected:
  FakeDevice device_;
  FakeStream first_{device_};
  FakeStream second_{device_};
  CachingAllocator allocator_{device_, device_.memory()};
};

TEST_F(Allocator, SplitsASegmentAndMergesItAgain) {
  std::vector<Buffer> quarters(4);
  for (Buffer& quarter : quarters) quarter = allocator_.allocate(5 * kMebibyte, first_);
  const std::byte* segment = quarters[0].data();
  EXPECT_EQ(quarters[3].data(), segment + 15 * kMebibyte);
  for (const int index : {1, 3, 0, 2}) quarters[index] = {};

  EXPECT_EQ(allocator_.allocate(20 * kMebibyte, first_).data(), segment);
  const AllocatorStatistics statistics = allocator_.statistics();
  EXPECT_EQ(statistics.driver_allocations, 1);
  EXPECT_EQ(statistics.allocations, 5);
  EXPECT_EQ(statistics.live_bytes, 0U);
  EXPECT_EQ(statistics.peak_live_bytes, 20 * kMebibyte);
}

TEST_F(Allocator, AFreedBlockGoesAtOnceToItsOwnStreamAndNeverToAnother) {
  first_.take(1);
  const std::byte* address = allocator_.allocate(1000, first_).data();
  EXPECT_NE(allocator_.allocate(1000, second_).data(), address);
  EXPECT_EQ(allocator_.allocate(1000, first_).data(), address);
}

TEST_F(Allocator, ABlockUsedOnAnotherStreamWaitsForIt) {
  for (const bool for_host : {false, true}) {
    const auto allocate = [&] {
      return for_host ? allocator_.allocate_for_host(1000) : allocator_.allocate(1000, first_);
    };
    Buffer shared = allocate();
    const std::byte* address = shared.data();
    shared.used_on(second_);
    shared = {};
    EXPECT_NE(allocate().data(), address);
    second_.run();
    EXPECT_EQ(allocate().data(), address);
  }
}

TEST_F(Allocator, BlocksUsedOnAStreamThatHasFailedAreLeftAlone) {
  second_.has_failed = true;
  for (int block = 0; block < 2; ++block) allocator_.allocate(1000, first_).used_on(second_);
  EXPECT_GE(allocator_.statistics().live_bytes, 2000U);
  EXPECT_EQ(device_.events_made, 1);
}

TEST_F(Allocator, GivesNothingBackWhileAGraphIsRecorded) {
  device_.memory().capacity = 50 * kMebibyte;
  allocator_.allocate(30 * kMebibyte, first_);
  std::future<void> other_thread;
  {
    const CachingAllocator::FlushGuard guard(allocator_);
    EXPECT_THROW(allocator_.allocate(40 * kMebibyte, first_), OutOfMemory);
    other_thread = std::async(std::launch::async, [&] { allocator_.allocate(40 * kMebibyte, second_); });
    while (allocator_.statistics().flushes < 2) std::this_thread::yield();
    EXPECT_EQ(allocator_.statistics().reserved_bytes, 32 * kMebibyte);
  }
  other_thread.get();
  EXPECT_EQ(allocator_.statistics().reserved_bytes, 40 * kMebibyte);
}

TEST_F(Allocator, FlushesItsCacheAndRetriesWhenTheDriverIsFull) {
  device_.memory().capacity = 50 * kMebibyte;
  bool finished = false;
  allocator_.allocate(30 * kMebibyte, first_);
  first_.call([&] { finished = true; });

  const Buffer large = allocator_.allocate(49 * kMebibyte, second_);
  EXPECT_TRUE(finished) << "memory went back to the driver while its stream could still use it";
  EXPECT_EQ(allocator_.statistics().flushes, 1);
  EXPECT_THAT([&] { allocator_.allocate(2 * kMebibyte, first_); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("49.0 MiB in use")));
}

TEST_F(Allocator, RawModeKeepsNothing) {
  const auto raw = with_mistakes({}, {.raw_allocation = true}).new_allocator(device_, device_.memory(), {});
  for (int i = 0; i < 3; ++i) raw->allocate(1000, first_);
  EXPECT_EQ(raw->statistics().driver_allocations, 3);
  EXPECT_EQ(device_.memory().used(), 0U);
}

TEST_F(Allocator, LiveBlocksNeverOverlapAndAllMemoryComesBack) {
  std::vector<Buffer> live(40);
  for (std::uint64_t i = 0; i < 5000; ++i) {
    const RandomKey key = RandomKey().child(i);
    Buffer& slot = live[key.child(0).below(live.size())];
    slot = allocator_.allocate(1 + key.child(1).below(std::uint64_t{1} << (8 + i % 16)), i % 3 == 0 ? first_ : second_);
    if (i % 7 == 0) slot.used_on(first_);
    if (i % 11 == 0) first_.run();
    for (const Buffer& other : live) {
      if (&other == &slot || other.data() == nullptr) continue;
      ASSERT_TRUE(other.data() + other.bytes().size() <= slot.data() ||
                  slot.data() + slot.bytes().size() <= other.data());
    }
  }
  live.clear();
  first_.run();
  allocator_.flush();
  EXPECT_EQ(allocator_.statistics().live_bytes, 0U);
  EXPECT_EQ(allocator_.statistics().reserved_bytes, 0U);
  EXPECT_EQ(device_.memory().used(), 0U);
}

TEST_F(Allocator, TheReserveLevelsOffUnderChangingLengths) {
  std::size_t early_reserve = 0;
  for (std::uint64_t step = 0; step < 20'000; ++step) {
    const std::size_t tokens = 6000 + RandomKey().child(step).below(5000);
    std::vector<Buffer> activations;
    for (const std::size_t token_bytes : {3072, 2048, 12288, 2048, 12288, 2048, 1024, 4096, 32}) {
      activations.push_back(allocator_.allocate(tokens * token_bytes, first_));
    }
    if (step == 200) early_reserve = allocator_.statistics().reserved_bytes;
  }
  const AllocatorStatistics statistics = allocator_.statistics();
  EXPECT_EQ(statistics.reserved_bytes, early_reserve);
  EXPECT_LT(statistics.reserved_bytes, statistics.peak_live_bytes * 5 / 2);
}

class GpuAllocator : public DeviceTest {
  void SetUp() override { open(DeviceKind::cuda); }
};

TEST_F(GpuAllocator, RunningOutLeavesTheGpuUsable) {
  CachingAllocator allocator(*device_, device_->memory());
  EXPECT_THROW(allocator.allocate(std::size_t{1} << 44, *stream_), std::runtime_error);
  const Buffer buffer = allocator.allocate(1024, *stream_);
  stream_->zero(buffer.data(), 1024);
  EXPECT_NO_THROW(stream_->synchronize());
}

}  // namespace
}  // namespace lockstep::testing
