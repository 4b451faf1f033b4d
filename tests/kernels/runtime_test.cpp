#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernels/runtime/host_floats.hpp"
#include "kernels/runtime/spans.hpp"
#include "kernels/sequence/lengths.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/fake_device.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;

TEST(BFloat16, RoundsToNearestEvenAndKeepsNan) {
  EXPECT_EQ(BFloat16::from(1.0F + 0x1p-8F).to_float(), 1.0F);
  EXPECT_EQ(BFloat16::from(1.0F + 0x3p-8F).to_float(), 1.0F + 0x1p-6F);
  EXPECT_EQ(BFloat16::from(-2.5F).to_float(), -2.5F);
  EXPECT_TRUE(std::isnan(BFloat16::from(std::bit_cast<float>(0x7fffffffU)).to_float()));
}

TEST(Float16, RoundsToNearestEvenAndOverflowsToInfinity) {
  EXPECT_EQ(Float16::from(1.0F + 0x1p-11F).to_float(), 1.0F);
  EXPECT_EQ(Float16::from(1.0F + 0x3p-11F).to_float(), 1.0F + 0x1p-9F);
  EXPECT_EQ(Float16::from(0x1p-25F).to_float(), 0.0F);
  EXPECT_EQ(Float16::from(-0x3p-25F).to_float(), -0x1p-23F);
  EXPECT_EQ(Float16::from(65519.0F).to_float(), 65504.0F);
  EXPECT_EQ(Float16::from(-65520.0F).to_float(), -INFINITY);
  EXPECT_TRUE(std::isnan(Float16::from(NAN).to_float()));
  for (std::uint16_t bits = 0; bits <= Float16::kInfinity; ++bits) {
    ASSERT_EQ(Float16::from(Float16{bits}.to_float()).bits, bits);
  }
}

TEST(RandomKey, IsUniformAndUncorrelatedAcrossColumnsAndKeys) {
  constexpr int kCount = 200'000;
  const RandomKey key(7, RandomUse::data);
  double sum = 0;
  double squares = 0;
  double across_columns = 0;
  double across_keys = 0;
  for (std::uint32_t i = 0; i < kCount; ++i) {
    const double value = key.child(i / 500).symmetric(i % 500);
    sum += value;
    squares += value * value;
    across_columns += value * key.child(i / 500).symmetric(i % 500 + 1);
    across_keys += value * key.child(i / 500 + 1).symmetric(i % 500);
  }
  EXPECT_NEAR(sum / kCount, 0, 0.005);
  EXPECT_NEAR(squares / kCount, 1.0 / 3, 0.003);
  EXPECT_NEAR(across_columns / kCount, 0, 0.003);
  EXPECT_NEAR(across_keys / kCount, 0, 0.003);
}

TEST(Packing, SortsAnyOrderAndFindsEveryToken) {
  const std::vector<Sample> samples{{10, 1}, {11, 3}, {12, 2}, {13, 3}};
  const Packing packing(samples);
  const PackedIndex index = packing.index();
  EXPECT_THAT(std::vector(index.ids, index.ids + 4), ElementsAre(11, 13, 12, 10));
  EXPECT_THAT(std::vector(index.offsets, index.offsets + 4), ElementsAre(0, 4, 7, 9));
  for (int row = 0; row < index.tokens; ++row) {
    const auto [slot, step] = index.place(row);
    EXPECT_LT(step, index.lengths[slot]);
    EXPECT_EQ(index.row(slot, step), row);
  }
}

TEST(Lengths, TheReferenceShapesHaveTheirTokenCounts) {
  const auto tokens = [](LengthPattern pattern, Index first_id) {
    return Packing(patterned_samples(pattern, 64, 245, first_id, {})).index().tokens;
  };
  EXPECT_EQ(tokens(LengthPattern::ramp, 0), 2080);
  EXPECT_EQ(tokens(LengthPattern::mixed, 0), 8480);
  EXPECT_EQ(tokens(LengthPattern::full, 0), 15680);
  EXPECT_NE(tokens(LengthPattern::random, 0), tokens(LengthPattern::random, 64));
  const auto [shortest, longest] =
      std::ranges::minmax(patterned_samples(LengthPattern::random, 5000, 245, 0, {}), {}, &Sample::length);
  EXPECT_EQ(shortest.length, 20);
  EXPECT_EQ(longest.length, 245);
}

TEST(SpanRecorder, DividesASpanAsItsPatternWas) {
  FakeDevice device;
  FakeStream compute(device);
  SpanRecorder spans(device, compute);
  spans.start();
  const auto abandoned = [&] {
    spans.begin(compute, Activity::input);
    throw std::runtime_error("no room");
  };
  EXPECT_THROW(spans.measure(abandoned), std::runtime_error);
  const auto pattern = spans.measure([&] {
    spans.begin(compute, Activity::forward, 2);
    compute.take(1);
    spans.begin(compute, Activity::backward, 2);
    compute.take(3);
  });
  const PendingTimeline measured = spans.finish_step();
  compute.take(5);
  spans.begin_like(pattern, Clock::now());
  compute.take(8);
  const PendingTimeline divided = spans.finish_step();
  compute.run();

  EXPECT_EQ(measured.read().spans.size(), 2U);
  const std::vector<Span> parts = divided.read().spans;
  ASSERT_EQ(parts.size(), 2U);
  EXPECT_EQ(std::tuple(parts[0].activity, parts[0].detail, parts[0].begin_ms, parts[0].end_ms),
            std::tuple(Activity::forward, 2, 5.0, 7.0));
  EXPECT_EQ(std::tuple(parts[1].activity, parts[1].begin_ms, parts[1].end_ms),
            std::tuple(Activity::backward, 7.0, 13.0));
}

TEST(SpanRecorder, TimesSpansWithoutWaitingAndReusesItsEvents) {
  FakeDevice device;
  FakeStream compute(device);
  SpanRecorder spans(device, compute);
  spans.start();
  for (int step = 0; step < 100; ++step) {
    compute.take(1);
    spans.begin(compute, Activity::forward, 7);
    compute.take(2);
    spans.begin(compute, Activity::backward);
    compute.take(4);
    const PendingTimeline pending = spans.finish_step();
    ASSERT_FALSE(pending.done());
    compute.run();

    const StepTimeline timeline = pending.read();
    ASSERT_EQ(timeline.step_ms, 7);
    ASSERT_EQ(timeline.spans.size(), 2U);
    ASSERT_EQ(timeline.spans[0].detail, 7);
    ASSERT_EQ(timeline.spans[0].begin_ms, 1);
    ASSERT_EQ(timeline.spans[0].end_ms, 3);
    ASSERT_EQ(timeline.spans[1].end_ms, 7);
  }
  EXPECT_LE(device.events_made, 8);
}

class Streams : public DeviceTest, public ::testing::WithParamInterface<DeviceKind> {
  void SetUp() override { open(GetParam()); }
};

TEST_P(Streams, AFailedHostCallReachesTheCallerAndStopsLaterOnes) {
  const std::unique_ptr<Stream> exchange = device_->make_stream(StreamRole::exchange);
  std::vector<int> ran;
  exchange->call([&] { ran.push_back(1); });
  exchange->call([] { throw std::domain_error("lost"); });
  exchange->call([&] { ran.push_back(2); });
  EXPECT_THROW(exchange->synchronize(), std::domain_error);
  EXPECT_THAT(ran, ElementsAre(1));
}

TEST_P(Streams, CopiesGoBothWays) {
  std::byte* memory = device_->memory().allocate(256);
  ASSERT_NE(memory, nullptr);
  const int sent = 42;
  int received = 0;
  stream_->copy(memory, &sent, sizeof sent);
  stream_->copy(&received, memory, sizeof sent);
  stream_->synchronize();
  device_->memory().release(memory);
  EXPECT_EQ(received, sent);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Streams, ::testing::Values(DeviceKind::cpu));
INSTANTIATE_TEST_SUITE_P(Gpu, Streams, ::testing::Values(DeviceKind::cuda));

}  // namespace
}  // namespace lockstep::testing
