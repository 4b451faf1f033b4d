// Dynamic loss scaling: in fp16 on a GPU, and by the same logic in fp32 on the CPU.
#include <gmock/gmock.h>

#include "engine/train/divergence.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

// Makes this rank's gradient overflow in the first `steps` steps, and leaves the loss itself as it is.
class OverflowingLoss final : public Loss {
 public:
  explicit OverflowingLoss(Index steps) : steps_(steps) {}

  void evaluate(const LossPass& pass, const Context& context) const override {
    static constexpr float kHuge = 3e38F;
    StandardLoss().evaluate(pass, context);
    if (context.step < steps_) context.stream.copy(pass.d_outputs.data, &kHuge, sizeof kHuge);
  }

 private:
  Index steps_;
};

// It uses its state, and moves the weights even where the gradient is zero.
class DecayingSum final : public UpdateRule {
 public:
  std::string name() const override { return "decaying-sum"; }
  int state_rows() const override { return 1; }
  bool elementwise() const override { return true; }
  void update(const UpdatePass& pass, Stream& stream) const override {
    launch(Convert{.from = pass.gradients, .to = pass.state[0], .accumulate = true}, stream);
    launch(SgdStep{{.weights = pass.state[0], .gradients = pass.weights, .learning_rate = -1e-3F}}, stream);
    launch(SgdStep{{.weights = pass.weights, .gradients = pass.state[0], .learning_rate = pass.learning_rate}}, stream);
  }
};

class LossScaling : public RankTest {
 protected:
  static constexpr float kScale = 1024;

  // Every step has the same batch, so a run that skips two steps ends where one that is two steps shorter does.
  static Recipe on_one_batch() {
    return {.data = {.train = fixture("pytorch/classify.ts"), .batch = 9, .shuffle = false},
            .model = {.hidden = 24, .layers = 2, .pooling = Pooling::mean},
            .trainer = {.optimizer = {.learning_rate = 0.01F, .loss_scale = kScale},
                        .bucket_mib = 0.02,
                        .exchange = {.powersgd_rank = 2}},
            .precision = rig->on_gpu() ? Precision::fp16 : Precision::fp32};
  }

  static Recipe overflowing_on_rank_1(Recipe recipe, Index steps) {
    recipe.make_loss = [steps] { return std::make_unique<OverflowingLoss>(rig->job().rank() == 1 ? steps : 0); };
    return recipe;
  }

  static void expect_two_steps_skipped_without_a_trace(const Recipe& recipe) {
    const Trained expected = rig->train(recipe, kMostRanks);
    Recipe longer = overflowing_on_rank_1(recipe, 2);
    longer.loop.steps += 2;
    longer.trainer.optimizer.loss_scale = 4 * kScale;
    const Trained actual = rig->train(longer, kMostRanks);
    EXPECT_EQ(expected.result.skipped_steps, 0);
    EXPECT_EQ(actual.result.skipped_steps, 2);
    EXPECT_EQ(actual.result.loss_scale, kScale);
    EXPECT_EQ(update_error(expected.initial, expected.weights, actual.weights), 0);
  }
};

TEST_F(LossScaling, FollowsFp32WithoutScaling) {
  for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adamw}) {
    Recipe recipe = on_one_batch();
    recipe.trainer.optimizer.kind = kind;
    recipe.trainer.optimizer.clip = 0.1F;
    if (kind == OptimizerKind::sgd) recipe.trainer.optimizer.learning_rate = 1;
    const Trained scaled = rig->train(recipe, kMostRanks);
    recipe.precision = Precision::fp32;
    recipe.trainer.optimizer.loss_scale.reset();
    const Trained plain = rig->train(recipe, kMostRanks);
    EXPECT_FALSE(plain.result.loss_scale);
    EXPECT_LT(update_error(plain.initial, plain.weights, scaled.weights), rig->on_gpu() ? 0.05 : 1e-4) << name_of(kind);
  }
}

TEST_F(LossScaling, AnOverflowOnOneRankIsSkippedByAllWithEveryExchange) {
  for (const ExchangeKind kind : {ExchangeKind::allreduce, ExchangeKind::sharded, ExchangeKind::powersgd}) {
    SCOPED_TRACE(name_of(kind));
    Recipe recipe = on_one_batch();
    recipe.trainer.exchange.kind = kind;
    expect_two_steps_skipped_without_a_trace(recipe);

    recipe.trainer.gradient_type = DType::bf16;
    recipe.trainer.optimizer.clip = 0.1F;
    recipe.loop.micro_batches = 2;
    expect_two_steps_skipped_without_a_trace(recipe);
  }
}

TEST_F(LossScaling, AnUpdateRuleLeavesNoTraceOfASkippedStep) {
  for (const ExchangeKind kind : {ExchangeKind::allreduce, ExchangeKind::sharded}) {
    Recipe recipe = on_one_batch();
    recipe.trainer.exchange.kind = kind;
    recipe.trainer.optimizer.rule = std::make_shared<DecayingSum>();
    recipe.trainer.optimizer.learning_rate = 0.5F;
    expect_two_steps_skipped_without_a_trace(recipe);
  }
}

TEST_F(LossScaling, EndlessSkippingStopsEveryRankAtOneStep) {
  Recipe recipe = overflowing_on_rank_1(on_one_batch(), 100);
  recipe.loop.steps = 100;
  try {
    rig->train(recipe, kMostRanks);
    ADD_FAILURE() << "the run went on";
  } catch (const NotFinite& failure) {
    EXPECT_EQ(failure.step, 21);  // from 2^10 down to 2^-10
    EXPECT_THAT(failure.what(), ::testing::HasSubstr("even at the smallest loss scale"));
  }
}

}  // namespace
}  // namespace lockstep::testing
