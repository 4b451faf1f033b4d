// The autoencoder against PyTorch, and against itself on other rank counts. scripts/attention_oracle.py makes the
// fixtures: nine sequences of 1 to 70 steps at batch 4, so every third step leaves all ranks but one empty.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/files.hpp"
#include "engine/run/model_file.hpp"
#include "engine/train/reconstruction.hpp"
#include "engine/train/session.hpp"
#include "models/attention.hpp"
#include "tests/ranks/rig.hpp"

namespace lockstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

struct Trial {
  DataOptions data;
  AttentionOptions model;
  OptimizerOptions optimizer;
  std::optional<std::filesystem::path> init;
  Precision precision = Precision::fp32;
  int micro_batches = 1;
};

struct Reconstructed : Trained {
  std::vector<double> errors;  // of the training set's sequences
};

std::vector<double> training_errors_in(const std::string& csv) {
  std::vector<double> errors;
  std::istringstream lines(csv);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(",train,") != std::string::npos) errors.push_back(std::stod(line.substr(line.find(',') + 1)));
  }
  return errors;
}

class Autoencoder : public RankTest {
 protected:
  // Empty on a rank that took no part.
  static Reconstructed train(const Trial& setting, int ranks) {
    constexpr Index kSteps = 5;
    Platform* const platform = rig->platform(ranks, setting.precision);
    if (platform == nullptr) return {};
    SequenceData data = setting.data.train ? load_sequence_data(setting.data) : built_in_waves(setting.data);
    Model model(define_model(setting.model), data.shape(), platform->build_target());
    ParameterStore& store = model.parameters();
    const auto weights_now = [&] {
      const std::vector<float> flat = download<float>(store.weights(), platform->compute());
      Weights weights;
      for (const NamedParameter& each : store.named()) {
        weights[each.name] = {each.shape, {&flat[each.range.begin], flat.data() + each.range.end}};
      }
      return weights;
    };
    store.upload(setting.init ? read_weights(*setting.init, model, data).flat : store.initial_values(0),
                 platform->compute());

    Reconstructed trained;
    trained.initial = weights_now();
    Session trainer(*platform, model,
                    {data.train.get(),
                     platform->transport(),
                     platform->loader_plan(kSteps, setting.micro_batches),
                     {.optimizer = setting.optimizer, .bucket_mib = 0.002}});
    Profiler profiler(*platform, store);
    trained.result = run_training(*platform, model, trainer, profiler, data, {.steps = kSteps},
                                  {.on_step = [&](const StepReport& step) { trained.losses.push_back(step.loss); }});
    trained.weights = weights_now();
    if (setting.data.train) {
      trained.errors = training_errors_in(reconstruction_errors(*platform, model, data, setting.micro_batches));
    }
    return trained;
  }

  static void expect_pytorchs_result(int ranks, int micro_batches, std::optional<LstmVariant> kernel = std::nullopt) {
    const nlohmann::json listing = nlohmann::json::parse(read_file(fixture("attention/cases.json")));
    for (const nlohmann::json& each : listing.at("cases")) {
      const std::string rule = each.at("optimizer");
      SCOPED_TRACE(rule);
      const std::filesystem::path walks = fixture("attention/walks.ts");
      Trial setting{.data = {.train = walks, .valid = walks, .batch = listing.at("batch"), .shuffle = false},
                    .model = {listing.at("hidden"), kernel},
                    .optimizer = {.kind = rule == "sgd" ? OptimizerKind::sgd : OptimizerKind::adam,
                                  .learning_rate = each.at("lr")},
                    .init = fixture("attention/initial.safetensors"),
                    .micro_batches = micro_batches};
      setting.data.needs_targets = false;
      const Reconstructed trained = train(setting, ranks);
      if (!is_judge()) continue;
      const Weights expected = read_safetensors(fixture("attention/" + rule + ".final.safetensors")).tensors;
      const double error = update_error(trained.initial, expected, trained.weights);
      RecordProperty(rule, ::testing::PrintToString(error));
      EXPECT_LT(error, rule == "sgd" ? kSgdMatch : kAdamMatch);
      EXPECT_THAT(trained.losses, Pointwise(DoubleNear(1e-4), each.at("losses").get<std::vector<double>>()));
      EXPECT_THAT(trained.errors, Pointwise(DoubleNear(1e-4), each.at("errors").get<std::vector<double>>()));
      EXPECT_NEAR(trained.result.validation->loss, each.at("validation_loss"), 1e-4);
    }
  }

  static Trial waves() {
    return {.data = {.built_in = {.inputs = 5, .lengths = LengthPattern::random, .max_length = 45}, .batch = 7},
            .model = {.hidden = 9},
            .optimizer = {.kind = OptimizerKind::sgd, .learning_rate = 1}};
  }
};

TEST_F(Autoencoder, OneRankMatchesPyTorch) { expect_pytorchs_result(1, 1); }
TEST_F(Autoencoder, TwoRanksMatchPyTorch) { expect_pytorchs_result(2, 1); }
TEST_F(Autoencoder, ThreeRanksMatchPyTorch) { expect_pytorchs_result(3, 1); }
TEST_F(Autoencoder, TwoRanksThatAccumulateMatchPyTorch) { expect_pytorchs_result(2, 2, LstmVariant::stepwise); }

TEST_F(Autoencoder, TheBuiltInWorkloadGivesOneModelOnAnyRankCount) {
  const Trained alone = train(waves(), 1);
  for (int ranks = 2; ranks <= kMostRanks; ++ranks) {
    const Trained shared = train(waves(), ranks);
    if (!is_judge()) continue;
    EXPECT_LT(update_error(alone.initial, alone.weights, shared.weights), kSgdMatch) << ranks << " ranks";
  }
}

using GpuAutoencoder = Autoencoder;

// PyTorch is matched in fp32, which the fused LSTM kernels and the tensor cores do not have.
TEST_F(GpuAutoencoder, Bf16FollowsFp32OnEachFusedKernel) {
  if (!rig->on_gpu()) GTEST_SKIP() << "needs a GPU";
  const DeviceInfo limits = rig->platform(kMostRanks, Precision::fp32)->kernel_limits();
  if (!limits.supports(Precision::bf16)) GTEST_SKIP() << "needs a GPU with bf16";
  Trial setting = waves();
  const Trained exact = train(setting, 1);
  setting.precision = Precision::bf16;
  for (const LstmVariant variant : {LstmVariant::persistent, LstmVariant::cluster}) {
    if (!why_lstm_unsupported(variant, {5, 18, 1, Precision::bf16, 45}, limits).empty()) continue;
    setting.model.kernel = variant;
    const Trained rounded = train(setting, 1);
    if (!is_judge()) continue;
    EXPECT_LT(update_error(exact.initial, exact.weights, rounded.weights), 0.05) << name_of(variant);
  }
}

}  // namespace
}  // namespace lockstep::testing
