// The same training on one, two and three ranks.
#include <gmock/gmock.h>

#include <thread>

#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

class RankCount : public RankTest {
 protected:
  static Recipe built_in() {
    return {.data = {.built_in = {.inputs = 6, .outputs = 5, .lengths = LengthPattern::random, .max_length = 15},
                     .batch = 7},
            .model = {.hidden = 12, .layers = 3},
            .trainer = {.optimizer = {.kind = OptimizerKind::sgd, .learning_rate = 2}, .bucket_mib = 0.01}};
  }

  Recipe from_file(int sequences, int batch) const {
    Recipe recipe = built_in();
    recipe.data = {.train = folder_.write("sorted.ts", sorted_ts_text(sequences)), .batch = batch};
    recipe.model = {.hidden = 12, .layers = 2, .pooling = Pooling::mean};
    return recipe;
  }

  // Returns the run on three ranks.
  static Trained expect_the_same_on_any_count(const Recipe& recipe, double limit) {
    Recipe plain = recipe;
    plain.loop.micro_batches = 1;
    const Trained alone = rig->train(plain, 1);
    Trained together;
    for (int ranks = 2; ranks <= kMostRanks; ++ranks) {
      together = rig->train(recipe, ranks);
      if (!is_judge()) continue;
      EXPECT_LT(update_error(alone.initial, alone.weights, together.weights), limit) << ranks << " ranks";
      EXPECT_THAT(together.losses, ::testing::Pointwise(::testing::DoubleNear(limit / 10), alone.losses));
      EXPECT_EQ(together.result.tokens, alone.result.tokens);
    }
    return together;
  }
};

TEST_F(RankCount, UnequalTokenCountsGiveTheGradientOfTheGlobalMean) {
  Recipe recipe = built_in();
  recipe.data.batch = 4;
  expect_the_same_on_any_count(recipe, kSgdMatch);
}

TEST_F(RankCount, SoDoesAccumulation) {
  Recipe recipe = built_in();
  recipe.loop.micro_batches = 3;
  expect_the_same_on_any_count(recipe, kSgdMatch);
}

TEST_F(RankCount, AdamWithClippingAgrees) {
  Recipe recipe = built_in();
  recipe.model.pooling = Pooling::last;
  recipe.trainer.optimizer = {.kind = OptimizerKind::adamw, .learning_rate = 0.01F, .clip = 0.05F};
  expect_the_same_on_any_count(recipe, kAdamMatch);
}

TEST_F(RankCount, ALastBatchThatLeavesRanksEmptyDropsAndRepeatsNothing) {
  Recipe recipe = from_file(9, 4);
  recipe.loop.steps = 6;
  const Trained trained = expect_the_same_on_any_count(recipe, kSgdMatch);
  EXPECT_EQ(trained.result.tokens, 2 * (1 + 3 + 6 + 9 + 11 + 14 + 17 + 19 + 22));
}

TEST_F(RankCount, EachValidationSampleCountsOnce) {
  Recipe recipe = from_file(30, 32);
  recipe.data.valid = folder_.write("valid.ts", sorted_ts_text(370));
  recipe.loop.steps = 2;
  const Trained alone = rig->train(recipe, 1);
  const Trained together = rig->train(recipe, kMostRanks);
  EXPECT_EQ(together.result.validation->count, 370);
  if (!is_judge()) return;
  EXPECT_NEAR(together.result.validation->loss, alone.result.validation->loss, 1e-5);
  EXPECT_EQ(together.result.validation->accuracy, alone.result.validation->accuracy);
}

TEST_F(RankCount, DropoutRepeatsBitForBitAndFollowsTheSampleNotTheRank) {
  Recipe recipe = built_in();
  const Trained without = rig->train(recipe, kMostRanks);
  recipe.model.dropout = 0.3F;
  const Trained first = expect_the_same_on_any_count(recipe, kSgdMatch);
  EXPECT_EQ(update_error(first.initial, first.weights, rig->train(recipe, kMostRanks).weights), 0);
  EXPECT_GT(update_error(first.initial, first.weights, without.weights), 0.05);
  recipe.model.seed = 1;
  EXPECT_GT(update_error(first.initial, first.weights, rig->train(recipe, kMostRanks).weights), 0.05);
}

TEST_F(RankCount, Bf16GradientsDifferOnlyByTheirRounding) {
  Recipe recipe = built_in();
  const Trained exact = rig->train(recipe, kMostRanks);
  recipe.trainer.gradient_type = DType::bf16;
  const double error = update_error(exact.initial, exact.weights, rig->train(recipe, kMostRanks).weights);
  EXPECT_GT(error, 1e-4);
  EXPECT_LT(error, 3e-2);
}

TEST_F(RankCount, TheFusedKernelsAgreeInBf16) {
  if (!rig->on_gpu()) GTEST_SKIP() << "needs a GPU";
  const DeviceInfo gpu = rig->platform(kMostRanks, Precision::fp32)->kernel_limits();
  if (!gpu.supports(Precision::bf16)) GTEST_SKIP() << "needs a GPU with bf16";
  Recipe recipe = built_in();
  recipe.data.batch = 40;
  recipe.model.hidden = 150;
  recipe.model.layers = 2;
  recipe.trainer = {.optimizer = {.kind = OptimizerKind::sgd, .learning_rate = 1}, .bucket_mib = 1};
  const Trained exact = rig->train(recipe, kMostRanks);

  recipe.precision = Precision::bf16;
  for (const LstmVariant variant : {LstmVariant::persistent, LstmVariant::cluster}) {
    if (!why_lstm_unsupported(variant, {6, 150, 2, Precision::bf16}, gpu).empty()) continue;
    recipe.model.kernel = variant;
    const Trained fused = expect_the_same_on_any_count(recipe, 2e-2);
    EXPECT_LT(update_error(exact.initial, exact.weights, fused.weights), 5e-2) << name_of(variant);
  }
}

TEST_F(RankCount, ALossThatIsNotFiniteStopsEveryRankAtOneStep) {
  Recipe recipe = built_in();
  recipe.trainer.optimizer.learning_rate = 1e30F;
  recipe.loop.steps = 20;
  EXPECT_THAT([&] { rig->train(recipe, kMostRanks); },
              ::testing::ThrowsMessage<SharedFailure>(::testing::HasSubstr("the loss at step 2 is")));
}

TEST_F(RankCount, TheWaitBeyondTheLatestRanksIsForAPeer) {
  const World& job = rig->job();
  StepReducer reducer(job, [](const std::function<bool()>& done) {
    while (!done()) std::this_thread::yield();
  });
  for (int step = 0; step < 3000; ++step) {
    Account account{.step_ms = 10};
    account[Part::exchange] = step % job.size() == job.rank() ? 1 : 4;  // each is last in turn
    reducer.add({account});
  }
  const StepTotals& totals = reducer.finish();
  EXPECT_DOUBLE_EQ(totals.account[Part::exchange], 3000);
  EXPECT_DOUBLE_EQ(totals.account[Part::peer_wait], 6000);
  EXPECT_EQ(totals.steps_last, 1000);
}

}  // namespace
}  // namespace lockstep::testing
