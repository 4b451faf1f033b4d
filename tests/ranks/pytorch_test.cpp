// Five steps from PyTorch's weights end at PyTorch's weights. scripts/pytorch_oracle.py makes the fixtures: nine
// sequences of unsorted lengths at batch 4, so every third step leaves all ranks but one empty.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "engine/io/files.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

class PyTorch : public RankTest {
 protected:
  Recipe recipe_of(const nlohmann::json& each) const {
    const std::filesystem::path data = fixture("pytorch/" + each.at("task").get<std::string>() + ".ts");
    Recipe recipe{.data = {.train = data, .valid = data, .batch = listing_.at("batch"), .shuffle = false},
                  .model = {.hidden = listing_.at("hidden"),
                            .layers = listing_.at("layers"),
                            .directions = each.at("directions")},
                  .trainer = {.optimizer = {.learning_rate = each.at("lr")}, .bucket_mib = 0.002},
                  .loop = {.steps = listing_.at("steps")},
                  .init = fixture("pytorch/" + each.at("start").get<std::string>())};
    for (const Pooling pooling : {Pooling::mean, Pooling::last, Pooling::none}) {
      if (each.at("pool") == name_of(pooling)) recipe.model.pooling = pooling;
    }
    for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw}) {
      if (each.at("optimizer") == name_of(kind)) recipe.trainer.optimizer.kind = kind;
    }
    if (each.at("cell") == "gru") recipe.model.cell = CellKind::gru;
    if (!each.at("clip").is_null()) recipe.trainer.optimizer.clip = each.at("clip");
    return recipe;
  }

  // Under 1 is a match.
  static double error_over_limit(const nlohmann::json& each, const Trained& trained) {
    const Weights expected =
        read_safetensors(fixture("pytorch/" + each.at("name").get<std::string>() + ".final.safetensors")).tensors;
    return update_error(trained.initial, expected, trained.weights) /
           (each.at("optimizer") == "sgd" ? kSgdMatch : kAdamMatch);
  }

  void expect_match(int ranks, int micro_batches, std::optional<LstmVariant> kernel) {
    for (const nlohmann::json& each : listing_.at("cases")) {
      SCOPED_TRACE(each.at("name").get<std::string>());
      Recipe recipe = recipe_of(each);
      recipe.loop.micro_batches = micro_batches;
      recipe.model.kernel = kernel;
      const Trained trained = rig->train(recipe, ranks);
      if (!is_judge()) continue;
      EXPECT_LT(error_over_limit(each, trained), 1);
      EXPECT_THAT(trained.losses,
                  ::testing::Pointwise(::testing::DoubleNear(1e-4), each.at("losses").get<std::vector<double>>()));
      EXPECT_NEAR(trained.result.validation->loss, each.at("validation_loss"), 1e-4);
    }
  }

  const nlohmann::json listing_ = nlohmann::json::parse(read_file(fixture("pytorch/cases.json")));
};

TEST_F(PyTorch, OneRankMatches) { expect_match(1, 1, std::nullopt); }
TEST_F(PyTorch, TwoRanksMatch) { expect_match(2, 1, std::nullopt); }
TEST_F(PyTorch, ThreeRanksMatch) { expect_match(3, 1, std::nullopt); }
TEST_F(PyTorch, TwoRanksThatAccumulateMatch) { expect_match(2, 3, std::nullopt); }
TEST_F(PyTorch, TheStepwiseKernelMatchesWithAccumulation) { expect_match(1, 2, LstmVariant::stepwise); }

TEST_F(PyTorch, ZeroingAnyOneGradientBreaksTheMatch) {
  const nlohmann::json& each = listing_.at("cases").front();
  Recipe recipe = recipe_of(each);
  for (const auto& tensor : read_safetensors(*recipe.init).tensors) {
    recipe.zeroed_gradient = tensor.first;
    const Trained trained = rig->train(recipe, 2);
    EXPECT_TRUE(!is_judge() || error_over_limit(each, trained) > 1) << tensor.first;
  }
}

TEST_F(PyTorch, SkippingAnyOneBucketBreaksTheMatch) {
  const nlohmann::json& each = listing_.at("cases").front();
  Recipe recipe = recipe_of(each);
  const std::size_t buckets = rig->train(recipe, kMostRanks).buckets;
  EXPECT_GE(buckets, 4U);
  for (std::size_t bucket = 0; bucket < buckets; ++bucket) {
    recipe.skipped_bucket = bucket;
    const Trained trained = rig->train(recipe, kMostRanks);
    EXPECT_TRUE(!is_judge() || error_over_limit(each, trained) > 1) << bucket;
  }
}

}  // namespace
}  // namespace lockstep::testing
