// The MLP on each variant, and the convolutional network: five steps from PyTorch's weights end at PyTorch's weights,
// on any number of ranks. scripts/stack_oracle.py makes the fixtures.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "engine/data/prepare/image_data.hpp"
#include "engine/io/files.hpp"
#include "engine/run/model_file.hpp"
#include "engine/train/session.hpp"
#include "models/conv.hpp"
#include "models/mlp_variants.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

struct StackRecipe {
  DataOptions data;
  std::optional<ImageOptions> images;  // without them, an MLP
  MlpOptions model;
  MlpVariant variant = MlpVariant::launch;
  TrainerOptions trainer{.bucket_mib = 0.001};
  std::optional<std::filesystem::path> init;
  Precision precision = Precision::fp32;
  Index steps = 5;
  Index steps_a_call = 512;
  int micro_batches = 1;
};

class Stacks : public RankTest {
 protected:
  static Weights weights_in(Model& model, Stream& stream) {
    const std::vector<float> flat = download<float>(model.parameters().weights(), stream);
    Weights weights;
    for (const NamedParameter& each : model.parameters().named()) {
      weights[each.name] = {each.shape, {flat.begin() + each.range.begin, flat.begin() + each.range.end}};
    }
    return weights;
  }

  static Trained run_steps(const StackRecipe& recipe, Platform& platform, Model& model, const SequenceData& data,
                           const StepperFactory& make_stepper) {
    Stream& stream = platform.compute();
    model.parameters().upload(
        recipe.init ? read_weights(*recipe.init, model, data).flat : model.parameters().initial_values(1), stream);
    Trained trained{.initial = weights_in(model, stream)};
    const std::unique_ptr<Stepper> stepper =
        make_stepper({data.train.get(), platform.transport(), platform.loader_plan(recipe.steps, recipe.micro_batches),
                      recipe.trainer});
    const Buffer memory = platform.pinned_memory().allocate_for_host(recipe.steps * sizeof(float));
    const Matrix losses{memory.data(), DType::f32, 1, recipe.steps};
    for (Index done = 0; done < recipe.steps;) {
      const Index count = std::min({recipe.steps - done, recipe.steps_a_call, stepper->most_at_once()});
      done += std::ssize(stepper->queue(losses.col_range(done, count)).tokens);
    }
    stream.synchronize();
    EXPECT_EQ(stepper->optimizer().updates(), recipe.steps);
    const PhaseShares shares = stepper->phase_shares();  // which must leave the weights as they are
    EXPECT_NEAR(shares.input + shares.forward + shares.backward + shares.optimizer, 1, 1e-9);
    trained.weights = weights_in(model, stream);
    trained.losses.assign(losses.at<float>(), losses.at<float>() + recipe.steps);
    return trained;
  }

  // Empty on a rank that takes no part.
  static Trained train(const StackRecipe& recipe, int ranks) {
    Platform* const platform = rig->platform(ranks, recipe.precision);
    if (platform == nullptr) return {};
    if (recipe.images) {
      const ImageData data = load_image_data(recipe.data, *recipe.images);
      Model model(define_model(ConvOptions{recipe.model.widths, data.size}), data.sources.shape(),
                  platform->build_target());
      return run_steps(recipe, *platform, model, data.sources,
                       [&](const StepperPlan& plan) { return std::make_unique<Session>(*platform, model, plan); });
    }
    const SequenceData data = load_sequence_data(recipe.data);
    Model model(define_model(recipe.model), data.shape(), platform->build_target());
    return run_steps(recipe, *platform, model, data, [&](const StepperPlan& plan) {
      EXPECT_EQ(choose_mlp_variant(recipe.variant, model, plan, platform->device().info()).variant, recipe.variant);
      return make_mlp_stepper(recipe.variant, *platform, model, plan);
    });
  }

  static void expect_pytorchs_result(const std::string& model, MlpVariant variant, int ranks, int micro_batches = 1) {
    for (const nlohmann::json& each : nlohmann::json::parse(read_file(fixture("stacks/cases.json")))) {
      const std::string name = each.at("name");
      if (!name.starts_with(model)) continue;
      SCOPED_TRACE(name + " on " + name_of(variant) + ", ranks: " + std::to_string(ranks));
      const std::string data = fixture("stacks/" + each.at("data").get<std::string>());
      StackRecipe recipe{.data = {.train = data + (model == "conv" ? ".npy" : ".ts"), .batch = 4, .shuffle = false},
                         .model = MlpOptions::from({{"widths", "1,1"}, {"activation", each.at("activation")}}),
                         .variant = variant,
                         .init = fixture("stacks/" + name + ".initial.safetensors"),
                         .micro_batches = micro_batches};
      recipe.model.widths = each.at("sizes").get<std::vector<Index>>();
      if (model == "conv") recipe.images = ImageOptions{.train_targets = data + "-targets.npy"};
      OptimizerOptions& optimizer = recipe.trainer.optimizer;
      optimizer.kind = each.at("optimizer") == "sgd"    ? OptimizerKind::sgd
                       : each.at("optimizer") == "adam" ? OptimizerKind::adam
                                                        : OptimizerKind::adamw;
      optimizer.learning_rate = each.at("lr");
      if (!each.at("clip").is_null()) optimizer.clip = each.at("clip");

      const Trained trained = train(recipe, ranks);
      if (trained.losses.empty()) continue;
      const Weights expected = read_safetensors(fixture("stacks/" + name + ".final.safetensors")).tensors;
      EXPECT_LT(update_error(trained.initial, expected, trained.weights),
                optimizer.kind == OptimizerKind::sgd ? kSgdMatch : kAdamMatch);
      EXPECT_THAT(trained.losses,
                  ::testing::Pointwise(::testing::DoubleNear(1e-4), each.at("losses").get<std::vector<double>>()));
    }
  }

  static StackRecipe built_in_mlp(OptimizerKind kind) {
    StackRecipe recipe{.model = {{3, 128, 3}, Activation::tanh}, .steps = 21};
    recipe.data.built_in = {3, 3, LengthPattern::full, 1};
    recipe.trainer.optimizer = {.kind = kind, .learning_rate = 0.01F};
    if (kind != OptimizerKind::sgd) recipe.trainer.optimizer.schedule = {ScheduleKind::cosine, 3, recipe.steps};
    return recipe;
  }

  static StackRecipe built_in_conv() {
    StackRecipe recipe{.images = ImageOptions{.size = {13, 10}}, .model = {{1, 8, 16, 1}}, .steps = 7};
    recipe.data.batch = 4;
    recipe.trainer.optimizer = {.kind = OptimizerKind::sgd, .learning_rate = 0.1F};
    return recipe;
  }

  static void expect_same(const Trained& expected, const Trained& actual, double limit) {
    if (is_judge()) {
      EXPECT_LE(update_error(expected.initial, expected.weights, actual.weights), limit);
      EXPECT_THAT(actual.losses, ::testing::Pointwise(::testing::DoubleNear(limit), expected.losses));
    }
  }
};

TEST_F(Stacks, EveryVariantOfTheMlpMatchesPyTorchOnEveryRankCount) {
  expect_pytorchs_result("mlp", MlpVariant::fused, 1);
  for (int ranks = 1; ranks <= kMostRanks; ++ranks) {
    for (const MlpVariant variant : {MlpVariant::launch, MlpVariant::graph})
      expect_pytorchs_result("mlp", variant, ranks);
  }
  expect_pytorchs_result("mlp", MlpVariant::launch, 2, 2);
}

TEST_F(Stacks, ConvolutionsMatchPyTorchOnEveryRankCount) {
  for (int ranks = 1; ranks <= kMostRanks; ++ranks) expect_pytorchs_result("conv", MlpVariant::launch, ranks);
  expect_pytorchs_result("conv", MlpVariant::launch, 1, 3);
}

TEST_F(Stacks, TheBuiltInMlpIsTheSameOnEveryVariantAndRankCount) {
  for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adamw}) {
    StackRecipe recipe = built_in_mlp(kind);
    const Trained plain = train(recipe, 1);
    for (const auto& [variant, ranks] :
         {std::pair{MlpVariant::fused, 1}, {MlpVariant::graph, 1}, {MlpVariant::graph, 3}, {MlpVariant::launch, 2}}) {
      recipe.variant = variant;
      expect_same(plain, train(recipe, ranks), kSgdMatch);
    }
  }
}

TEST_F(Stacks, TheBitsDoNotDependOnHowStepsAreGrouped) {
  for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adam}) {
    for (const MlpVariant variant : {MlpVariant::graph, MlpVariant::fused}) {
      StackRecipe recipe = built_in_mlp(kind);
      recipe.variant = variant;
      const Trained at_once = train(recipe, 1);
      recipe.steps_a_call = 2;
      expect_same(at_once, train(recipe, 1), 0);
    }
  }
}

TEST_F(Stacks, BuiltInImagesGiveTheSameWeightsOnEveryRankCountAndTheSameBitsTwice) {
  const Trained alone = train(built_in_conv(), 1);
  expect_same(alone, train(built_in_conv(), 1), 0);
  for (const int ranks : {2, 3}) expect_same(alone, train(built_in_conv(), ranks), kSgdMatch);
}

TEST_F(Stacks, GpuBf16AndFp16StayNearFp32) {
  if (!rig->on_gpu()) GTEST_SKIP() << "needs a GPU";
  StackRecipe on_a_graph = built_in_mlp(OptimizerKind::sgd);
  on_a_graph.variant = MlpVariant::graph;
  for (StackRecipe recipe : {on_a_graph, built_in_conv()}) {
    const Trained exact = train(recipe, 1);
    recipe.precision = Precision::bf16;
    expect_same(exact, train(recipe, 1), 0.1);
    recipe.precision = Precision::fp16;
    // cuDNN gives a weight's gradient in fp16. Here one reaches 1.2, so the usual first scale would skip that step.
    recipe.trainer.optimizer.loss_scale = 1024;
    expect_same(exact, train(recipe, 1), 0.1);
  }
}

}  // namespace
}  // namespace lockstep::testing
