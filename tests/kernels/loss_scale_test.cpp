#include "kernels/optimizer/loss_scale.hpp"

#include <gtest/gtest.h>

namespace lockstep::testing {
namespace {

class LossScaleRule : public ::testing::Test {
 protected:
  void take_steps(int count, float squared_norm) {
    for (int i = 0; i < count; ++i) AdjustLossScale{&state_, &squared_norm, {&first_bad_step_, ++steps_}}.apply();
  }

  LossScale state_{.progress = {.scale = 1024}};
  Index steps_ = 0;
  Index first_bad_step_ = 0;
};

TEST_F(LossScaleRule, HalvesOnAnOverflowAndDoublesAfter2000CleanStepsInARow) {
  take_steps(1999, 1);
  take_steps(1, NAN);
  take_steps(1999, 1);
  EXPECT_EQ(state_.progress, (ScalingProgress{512, 1999, 1}));
  take_steps(1, 1);
  EXPECT_EQ(state_.progress, (ScalingProgress{1024, 0, 1}));
  EXPECT_EQ(state_.updates, 3999);
  EXPECT_EQ(first_bad_step_, 0);
}

TEST_F(LossScaleRule, StaysWithinItsBoundsAndRaisesTheAlarmAtTheLowerOne) {
  take_steps(30, INFINITY);
  EXPECT_EQ(state_.progress.scale, LossScale::kLeast);
  EXPECT_EQ(first_bad_step_, 21);
  state_.progress.scale = LossScale::kMost;
  take_steps(2000, 0);
  EXPECT_EQ(state_.progress.scale, LossScale::kMost);
}

}  // namespace
}  // namespace lockstep::testing
