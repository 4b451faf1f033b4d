#include "comm/transport/ring_allreduce.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/runtime/random.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

class Ring : public RankTest {
 protected:
  static constexpr double kPatience = 60;

  // Calls check(world) on the first one, two and three ranks.
  static void on_each_team(const std::function<void(const World&)>& check) {
    for (int ranks = 1; ranks <= kMostRanks; ++ranks) {
      SCOPED_TRACE(std::to_string(ranks) + " ranks");
      if (const Platform* platform = rig->platform(ranks, Precision::fp32)) check(platform->world());
    }
  }
};

// The largest size is too large for MPI to buffer, and the sizes after it reuse its memory.
TEST_F(Ring, SumsAnySizeAndTouchesNothingElse) {
  on_each_team([](const World& world) {
    constexpr float kGuard = -7;
    RingAllreduce ring(world, kPatience);
    for (const std::size_t size : {0, 1, 2, 3, 4, 300'001, 5, 6, 7, 1000, 0}) {
      std::vector<float> values(size + 2, kGuard);
      std::vector<float> expected = values;
      for (std::size_t i = 1; i <= size; ++i) {
        // A bit a rank, so that a share which is lost or added twice cannot cancel out.
        values[i] = static_cast<float>(i << world.rank());
        expected[i] = static_cast<float>(i * ((1U << world.size()) - 1));
      }
      ring.sum(std::span(values).subspan(1, size));
      EXPECT_TRUE(values == expected) << size << " values";
    }
  });
}

TEST_F(Ring, AllRanksEndWithTheSameBitsCloseToTheLibrarysSum) {
  on_each_team([](const World& world) {
    std::vector<float> values(1001);
    for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = RandomKey().child(world.rank()).symmetric(i) / 3;
    std::vector<double> expected(values.begin(), values.end());
    world.sum(expected);
    RingAllreduce(world, kPatience).sum(values);

    const std::vector<double> sums(values.begin(), values.end());
    EXPECT_THAT(sums, ::testing::Pointwise(::testing::DoubleNear(2e-7), expected));
    const auto all =
        world.gather(std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)));
    EXPECT_EQ(std::ranges::count(all, all.front()), world.size());
  });
}

TEST_F(Ring, ANeighbourThatNeverComesIsNamedAtTheDeadline) {
  RingAllreduce ring(rig->job(), 0.05);
  std::vector<float> values(kMostRanks, 1);
  if (is_judge()) {
    EXPECT_THAT([&] { ring.sum(values); },
                ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("a chunk from rank 2")));
  }
  rig->job().barrier();
}

}  // namespace
}  // namespace lockstep::testing
