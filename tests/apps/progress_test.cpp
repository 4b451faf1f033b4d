#include "apps/cli/progress.hpp"

#include <gmock/gmock.h>

namespace lockstep::testing {
namespace {

TEST(Progress, APipeGetsPlainLinesOfAverages) {
  Progress progress(40, false);
  EXPECT_EQ(progress.on_step({1, 2.0, 500, 2000}), "step  1/40  loss 2.0000      250 tokens/s  1m18s left\n");
  progress.on_step({2, 9.0, 500, 1});
  EXPECT_EQ(progress.on_step({3, 1.0, 3000, 1}), "");
  EXPECT_EQ(progress.on_step({4, 0.5, 2000, 1}), "step  4/40  loss 0.7500    2.5 M tokens/s  1s left\n");
}

TEST(Progress, ATerminalGetsOneLineThatIsRedrawnAndThenEnded) {
  Progress progress(4, true);
  EXPECT_THAT(progress.on_step({1, 1.0, 10, 1}), ::testing::StartsWith("\r\x1b[K\x1b[?7l[####............] step 1/4"));
  EXPECT_THAT(progress.on_step({4, 1.0, 10, 1}), ::testing::EndsWith("0s left\x1b[?7h\n"));
  EXPECT_EQ(progress.close(), "");
}

}  // namespace
}  // namespace lockstep::testing
