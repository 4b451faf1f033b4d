// The sharded and the compressing exchange, against one rank. The rig also checks that all ranks end with the same
// bits.
#include <gmock/gmock.h>

#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

class Exchanges : public RankTest {
 protected:
  // Its buckets cut through matrices and biases.
  static Recipe with(ExchangeKind kind, OptimizerOptions optimizer = {.kind = OptimizerKind::sgd, .learning_rate = 2}) {
    return {
        .data = {.built_in = {.inputs = 21, .outputs = 18, .lengths = LengthPattern::random, .max_length = 9},
                 .batch = 7},
        .model = {.hidden = 20, .layers = 2},
        .trainer = {.optimizer = std::move(optimizer), .bucket_mib = 0.01, .exchange = {kind, /*powersgd_rank=*/3}}};
  }

  static void expect_the_same_as_on_one_rank(const Recipe& recipe, double limit) {
    const Trained alone = rig->train(recipe, 1);
    for (int ranks = 2; ranks <= kMostRanks; ++ranks) {
      const Trained together = rig->train(recipe, ranks);
      if (!is_judge()) continue;
      EXPECT_LT(update_error(alone.initial, alone.weights, together.weights), limit) << ranks << " ranks";
      EXPECT_THAT(together.losses, ::testing::Pointwise(::testing::DoubleNear(limit / 10), alone.losses));
    }
  }
};

TEST_F(Exchanges, ShardedAgreesWithOneRank) { expect_the_same_as_on_one_rank(with(ExchangeKind::sharded), kSgdMatch); }

TEST_F(Exchanges, ShardedClipsByTheNormOfTheWholeGradient) {
  expect_the_same_as_on_one_rank(
      with(ExchangeKind::sharded, {.kind = OptimizerKind::sgd, .learning_rate = 10, .clip = 0.05F}), kSgdMatch);
}

TEST_F(Exchanges, ShardedKeepsAdamsStateForEachShard) {
  Recipe recipe = with(ExchangeKind::sharded, {.kind = OptimizerKind::adamw, .learning_rate = 0.01F});
  recipe.loop.micro_batches = 2;
  expect_the_same_as_on_one_rank(recipe, kAdamMatch);
}

TEST_F(Exchanges, ShardedServesARankWithoutSamplesAndBf16Gradients) {
  Recipe recipe = with(ExchangeKind::sharded);
  recipe.data.batch = 2;
  recipe.trainer.gradient_type = DType::bf16;
  expect_the_same_as_on_one_rank(recipe, 3e-2);
}

// Two ranks add in only one order, so stale biases or weights would show in the bits.
TEST_F(Exchanges, ShardedInBf16HasTheBitsOfAllreduceOnTwoRanks) {
  if (!rig->on_gpu()) GTEST_SKIP() << "needs a GPU";
  if (!rig->platform(kMostRanks, Precision::fp32)->kernel_limits().supports(Precision::bf16))
    GTEST_SKIP() << "needs bf16";
  for (const std::optional<float> clip : {std::optional<float>(), std::optional(1e9F)}) {
    Recipe recipe = with(ExchangeKind::allreduce, {.learning_rate = 0.01F, .clip = clip});
    recipe.precision = Precision::bf16;
    const Trained plain = rig->train(recipe, 2);
    recipe.trainer.exchange.kind = ExchangeKind::sharded;
    const Trained sharded = rig->train(recipe, 2);
    if (is_judge()) {
      EXPECT_EQ(update_error(plain.initial, plain.weights, sharded.weights), 0);
    }
  }
}

TEST_F(Exchanges, PowerSgdDoesNotDependOnTheNumberOfRanks) {
  expect_the_same_as_on_one_rank(with(ExchangeKind::powersgd), kSgdMatch);
}

// The same distance in one step and in many. What a step leaves out must arrive in later ones.
TEST_F(Exchanges, PowerSgdDiffersFromTheExactUpdateAndErrorFeedbackClosesTheGap) {
  std::vector<Trained> runs;
  for (const int steps : {1, 100}) {
    Recipe recipe = with(ExchangeKind::allreduce, {.kind = OptimizerKind::sgd, .learning_rate = 1.0F / steps});
    recipe.data = {.train = folder_.write("same.ts", sorted_ts_text(12)), .batch = 12};
    recipe.model = {.hidden = 8, .layers = 1, .pooling = Pooling::mean};
    recipe.loop.steps = steps;
    runs.push_back(rig->train(recipe, 1));
    recipe.trainer.exchange = {ExchangeKind::powersgd, 1};
    runs.push_back(rig->train(recipe, 2));
  }
  if (!is_judge()) return;
  const double in_one = update_error(runs[0].initial, runs[0].weights, runs[1].weights);
  EXPECT_GT(in_one, 0.2);
  EXPECT_LT(update_error(runs[2].initial, runs[2].weights, runs[3].weights), in_one / 5);
}

}  // namespace
}  // namespace lockstep::testing
