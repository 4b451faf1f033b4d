// The validation by epoch is whole, and has each epoch once, however a run was broken.
#include <numeric>

#include "tests/long_runs/long_run.hpp"

namespace lockstep::testing {
namespace {

class History : public LongRun {
 protected:
  static std::string lstm(const std::string& flags) { return kLstmOnFiles + ("--device cpu " + flags); }
};

TEST_F(History, HasEachEpochsMeanLossAndValidation) {
  const nlohmann::json one = run_for_json(lstm("--epochs 1"));
  const nlohmann::json two = run_for_json(lstm("--epochs 2 --out run"));
  const nlohmann::json& epochs = two["epochs"];
  ASSERT_EQ(epochs.size(), 2U);
  for (const char* field : {"loss", "accuracy"}) {
    EXPECT_EQ(epochs[0][field], one["validation"][field]);
    EXPECT_EQ(epochs[1][field], two["validation"][field]);
  }
  const std::vector<double> losses = metric("run", "loss");
  EXPECT_EQ(epochs[1]["epoch"], 2);
  EXPECT_EQ(epochs[1]["step"], 12);
  EXPECT_NEAR(epochs[1]["train_loss"], std::accumulate(losses.begin() + 6, losses.end(), 0.0) / 6, 1e-6);
}

TEST_F(History, SurvivesAKillAndAnExtension) {
  const nlohmann::json whole = run_for_json(lstm("--steps 24 --out whole"))["epochs"];
  run_without_finishing(lstm("--steps 8"));
  // The killed run had gone on past its checkpoint, and was writing a line.
  const std::string lines = bytes("whole/epochs.jsonl");
  folder_.write("run/epochs.jsonl", lines.substr(0, lines.size() - 20));
  EXPECT_EQ(run_for_json(lstm("--steps 18 --out run --resume"))["epochs"].size(), 3U);
  EXPECT_EQ(run_for_json(lstm("--steps 24 --out run --resume"))["epochs"], whole);
  EXPECT_EQ(bytes("run/epochs.jsonl"), lines);

  EXPECT_FALSE(run_for_json("train_mlp --device cpu --steps 1 --out run --overwrite").contains("epochs"));
  EXPECT_FALSE(std::filesystem::exists(path("run/epochs.jsonl")));
}

}  // namespace
}  // namespace lockstep::testing
