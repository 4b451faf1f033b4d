#include "comm/placement/gpu_sharing.hpp"

#include <gmock/gmock.h>

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST(SharingGpus, RanksOnWholeGpusOfTheirOwnNeedNoNote) {
  const GpuSharing sharing = gpu_sharing_of({"a", "b"}, {100, 100});
  EXPECT_FALSE(sharing.take_turns());
  EXPECT_EQ(sharing.note({}), "");
}

TEST(SharingGpus, FiguresFromPartsAreLabelledEvenOnOneRank) {
  for (const GpuSharing& sharing : {gpu_sharing_of({"a", "a"}, {50, 50}), gpu_sharing_of({"a"}, {50})}) {
    EXPECT_FALSE(sharing.take_turns());
    EXPECT_THAT(sharing.note({.multiprocessors = 66, .percent_of_gpu = 50}), HasSubstr("parts of one GPU"));
  }
}

TEST(SharingGpus, PartsThatAddUpToMoreThanTheGpuAreShared) {
  for (const GpuSharing& sharing :
       {gpu_sharing_of({"a", "a"}, {100, 100}), gpu_sharing_of({"a", "a", "a"}, {50, 50, 50})}) {
    EXPECT_TRUE(sharing.take_turns());
    EXPECT_THAT(sharing.note({}), HasSubstr("ranks share one GPU"));
  }
}

}  // namespace
}  // namespace lockstep::testing
