#include "engine/record/account.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "engine/profile/replay.hpp"
#include "engine/profile/step_times.hpp"

namespace lockstep::testing {
namespace {

Clock::time_point at(int ms) { return Clock::time_point(std::chrono::milliseconds(ms)); }

// The replay takes 4 ms forward and 8 backward for 1,000 tokens, and 5 ms of transfer run beside backward.
TEST(Account, ContentionIsWhatBackwardAloneLosesBesideTheExchange) {
  const auto lost_ms = [](double forward_ms, double backward_ms, double tokens, DeviceKind device = DeviceKind::cuda) {
    RankProfile rank{.hidden_exchange_ms = 5,
                     .work = {.tokens = tokens},
                     .host = {.other_threads_ms = 5, .off_core_ms = 1},
                     .replay = {.own_ms = 12, .own_tokens = 1000, .backward_share = 2.0 / 3}};
    rank.account[Part::forward] = forward_ms;
    rank.account[Part::backward] = backward_ms;
    return contention_ms(rank, device);
  };
  EXPECT_NEAR(lost_ms(4, 10, 1000), 2, 1e-9);
  EXPECT_NEAR(lost_ms(8, 18, 2000), 2, 1e-9) << "the run's batches were larger";
  EXPECT_NEAR(lost_ms(6, 12, 1000), 0, 1e-9) << "the machine was slower throughout";
  EXPECT_NEAR(lost_ms(3, 9, 1000), 0, 1e-9) << "the passes took no longer";
  EXPECT_NEAR(lost_ms(4, 30, 1000), 5, 1e-9) << "the exchange ran no longer than that";
  EXPECT_NEAR(lost_ms(4, 10, 1000, DeviceKind::cpu), 1, 1e-9) << "the rank had its core for the rest";
  EXPECT_EQ(contention_ms({.hidden_exchange_ms = 5}, DeviceKind::cuda), 0) << "nothing was replayed";
}

TEST(Account, EachMillisecondHasOneCause) {
  const StepTimeline timeline{.step_ms = 20,
                              .spans = {{Track::host, Activity::input, 0, 0, 0, at(100), at(103)},
                                        {Track::compute, Activity::copy, 0, 4, 5, at(104), at(104)},
                                        {Track::compute, Activity::forward, 0, 5, 10, at(104), at(108)},
                                        {Track::host, Activity::allocator, 0, 0, 0, at(105), at(107)},
                                        {Track::compute, Activity::backward, 0, 10, 16, at(108), at(109)},
                                        {Track::exchange, Activity::exchange, 0, 12, 19, at(109), at(109)},
                                        {Track::compute, Activity::exchange, 0, 16, 19, at(109), at(110)},
                                        {Track::compute, Activity::optimizer, 0, 19, 20, at(110), at(111)}}};
  const Account gpu = account_for(timeline, DeviceKind::cuda);
  EXPECT_EQ(gpu[Part::input], 3);
  EXPECT_EQ(gpu[Part::launch], 1);
  EXPECT_EQ(gpu[Part::copy], 1);
  EXPECT_EQ(gpu[Part::forward], 3);
  EXPECT_EQ(gpu[Part::allocator], 2);
  EXPECT_EQ(gpu[Part::backward], 6);
  EXPECT_EQ(gpu[Part::exchange], 3) << "what backward hid is not charged";
  EXPECT_EQ(std::accumulate(gpu.parts.begin(), gpu.parts.end(), 0.0), 20);
  EXPECT_EQ(account_for(timeline, DeviceKind::cpu)[Part::launch], 0);
}

TEST(Account, ALoaderWaitThatTheGpuDidNotFeelCostsNothing) {
  const StepTimeline timeline{.step_ms = 5,
                              .spans = {{Track::host, Activity::input, 0, 0, 0, at(100), at(104)},
                                        {Track::compute, Activity::forward, 0, 0, 5, at(105), at(106)}}};
  EXPECT_EQ(account_for(timeline, DeviceKind::cuda)[Part::input], 0);
}

TEST(StepTimes, AreExactForShortRunsAndCloseForLongOnes) {
  StepTimes few;
  for (const double ms : {4, 1, 3, 2}) few.add(ms);
  EXPECT_DOUBLE_EQ(few.statistics().median, 2.5);
  EXPECT_DOUBLE_EQ(few.statistics().p95, 3.85);

  StepTimes many;
  for (int step = 0; step <= 1'000'000; ++step) many.add(step * 1e-6);
  EXPECT_NEAR(many.statistics().mean, 0.5, 1e-9);
  EXPECT_NEAR(many.statistics().median, 0.5, 0.01);
  EXPECT_NEAR(many.statistics().p95, 0.95, 0.01);
}

}  // namespace
}  // namespace lockstep::testing
