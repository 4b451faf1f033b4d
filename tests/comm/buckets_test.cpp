#include "comm/exchange/buckets.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "comm/world/deadline.hpp"

namespace lockstep::testing {
namespace {

using Ranges = std::vector<ParameterRange>;

TEST(Buckets, EndWithTheirLayer) {
  const Ranges layers{{0, 1024}, {1024, 3072}, {3072, 4096}};
  EXPECT_EQ(plan_buckets(layers, 512, 100'000), layers);
}

TEST(Buckets, SmallLayersShareOne) {
  const Ranges layers{{0, 128}, {128, 256}, {256, 1024}, {1024, 1152}};
  EXPECT_EQ(plan_buckets(layers, 512, 100'000), (Ranges{{0, 1024}, {1024, 1152}}));
}

TEST(Buckets, TileTheGradientsAndKeepToTheLimit) {
  const Ranges layers{{0, 128}, {128, 12'928}, {12'928, 13'056}, {13'056, 99'968}};
  for (const Index most : {1, 64, 100, 1000, 12'800, 1'000'000}) {
    Index covered = 0;
    for (const ParameterRange& bucket : plan_buckets(layers, 512, most)) {
      EXPECT_EQ(bucket.begin, covered);
      EXPECT_GT(bucket.size(), 0);
      EXPECT_LE(bucket.size(), std::max<Index>(most, 64));
      covered = bucket.end;
    }
    EXPECT_EQ(covered, 99'968);
  }
}

TEST(Deadline, GivesUpAndSaysOnWhat) {
  EXPECT_THAT([] { poll_until([] { return false; }, 0.01, "bucket 3"); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("waiting for bucket 3")));
}

}  // namespace
}  // namespace lockstep::testing
