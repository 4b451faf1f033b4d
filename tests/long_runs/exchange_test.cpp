// The sharded and the compressing exchange in whole runs: their checkpoints, their failures and their account.
#include "tests/long_runs/long_run.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {
namespace {

class ExchangeRun : public LongRun {
 protected:
  static std::string lstm(const std::string& flags) { return kLstmOnFiles + ("--device cpu " + flags); }
  Checkpoint checkpoint(const std::string& run) const { return read_checkpoint(path(run + "/checkpoint.safetensors")); }
  double distance(const std::string& run, const std::string& reference) const {
    return update_error(checkpoint("first").weights, checkpoint(reference).weights, checkpoint(run).weights);
  }
};

TEST_F(ExchangeRun, ShardedMatchesAllreduceOnOneToFiveRanks) {
  run_for_json(lstm("--steps 1 --out first"));
  const nlohmann::json exact = run_for_json(lstm("--steps 12 --out exact"));
  for (int ranks = 1; ranks <= 5; ++ranks) {
    const nlohmann::json sharded = run_for_json(lstm("--steps 12 --exchange sharded --overwrite --out run"), ranks);
    EXPECT_EQ(sharded["exchange"], ranks == 1 ? "allreduce" : "sharded");
    EXPECT_NEAR(sharded["validation"]["loss"], exact["validation"]["loss"], 1e-5);
    RecordProperty(fmt::format("update_error_on_{}", ranks), fmt::format("{:.2g}", distance("run", "exact")));
    EXPECT_LT(distance("run", "exact"), kSgdMatch) << ranks;
  }
}

TEST_F(ExchangeRun, ACheckpointResumesWithAnyExactExchangeOnAnyRanks) {
  run_for_json(lstm("--steps 1 --out first"));
  run_for_json(lstm("--steps 20 --out unbroken"));
  run_for_json(lstm("--steps 5 --out run --exchange sharded"), 3);
  run_for_json(lstm("--steps 10 --out run --resume"));
  run_for_json(lstm("--steps 15 --out run --resume --exchange sharded --comm host --bucket-mib 0.01"), 2);
  run_for_json(lstm("--steps 20 --out run --resume --exchange sharded"), 3);
  EXPECT_LT(distance("run", "unbroken"), kSgdMatch);
  expect_one_message(run(lstm("--steps 30 --out run --resume --exchange powersgd")), 2, "--exchange is powersgd now");
}

TEST_F(ExchangeRun, PowerSgdResumesOnOtherRanksWithItsErrorButNotWithAnotherRankOrExchange) {
  const std::string command = lstm("--exchange powersgd --powersgd-rank 2 ");
  run_for_json(command + "--steps 1 --out first");
  run_for_json(command + "--steps 12 --out unbroken");
  run_for_json(command + "--steps 4 --out run", 3);
  EXPECT_THAT(checkpoint("run").exchange.at("error.lstm.weight_hh_l1").shape, ::testing::ElementsAre(3, 64, 16));
  run_for_json(command + "--steps 8 --out run --resume", 2);
  run_for_json(command + "--steps 12 --out run --resume");
  EXPECT_LT(distance("run", "unbroken"), kAdamMatch);
  expect_one_message(run(lstm("--steps 30 --out run --resume --exchange powersgd")), 2,
                     "--powersgd-rank is 8 now but 2");
  expect_one_message(run(lstm("--steps 30 --out run --resume")), 2, "--exchange is not given now but powersgd");
}

// The fixture is never made again. The loss is that of the same run on two ranks, unbroken.
TEST_F(ExchangeRun, ACheckpointOfFormat2ResumesAsItDid) {
  std::filesystem::create_directory(path("run"));
  std::filesystem::copy(fixture("checkpoint-2/checkpoint.safetensors"), path("run"));
  const nlohmann::json summary = run_for_json(
      fmt::format("train_lstm --device cpu --train '{}' --hidden 4 --layers 1 --batch 4 --lr 0.05 --exchange powersgd "
                  "--powersgd-rank 1 --steps 12 --out run --resume",
                  fixture("pytorch/classify.ts").string()));
  EXPECT_EQ(summary["resumed_from"], 5);
  EXPECT_NEAR(summary["final_loss"], 1.1701875, 1e-5);
}

// A fused kernel or a graph of whole steps would skip the exchange.
TEST_F(ExchangeRun, PowerSgdAlsoCompressesAnMlpOnOneRank) {
  const std::string mlp = "train_mlp --device cpu --hidden 32 --layers 3 --batch 8 --threads 1 ";
  const std::string compressed = mlp + "--steps 10 --exchange powersgd --powersgd-rank 1 ";
  run_for_json(mlp + "--steps 1 --out first");
  run_for_json(mlp + "--steps 10 --out exact");
  run_for_json(compressed + "--out one");
  run_for_json(compressed + "--out two", 2);
  EXPECT_GT(distance("one", "exact"), 0.01);
  EXPECT_LT(distance("one", "two"), kSgdMatch);
  expect_one_message(run(compressed + "--mlp-kernel fused"), 2, "it would ignore --exchange");
}

TEST_F(ExchangeRun, ShardingSavesOptimizerStateAndCompressionSavesBytes) {
  const std::string wide =
      "train_lstm --device cpu --inputs 256 --outputs 4 --hidden 256 --layers 1 --lengths full "
      "--max-length 2 --batch 4 --steps 4 --threads 1 --checkpoint-every 0 ";
  const auto bytes_sent = [](const nlohmann::json& summary) {
    double bytes = 0;
    for (const nlohmann::json& bucket : summary["bucket_detail"]) bytes += bucket["bytes"].get<double>();
    return bytes;
  };
  const nlohmann::json plain = run_for_json(wide, 4);
  const double state_mib = 2 * 4 * plain["parameters"].get<double>() / kMebibyte;
  const double saved_mib = plain["memory"]["peak_mib"].get<double>() -
                           run_for_json(wide + "--exchange sharded", 4)["memory"]["peak_mib"].get<double>();
  EXPECT_NEAR(saved_mib, 0.75 * state_mib, 0.05 * state_mib);

  const nlohmann::json compressed = run_for_json(wide + "--exchange powersgd", 2);
  EXPECT_EQ(bytes_sent(compressed), plain["powersgd_bytes"]);
  EXPECT_LT(bytes_sent(compressed), bytes_sent(plain) / 15);
  EXPECT_GT(compressed["account"][0]["exchange_arithmetic_ms"], 0);
}

TEST_F(ExchangeRun, FlagsThatWouldDoNothingAreRefused) {
  expect_one_message(run(lstm("--powersgd-rank 4")), 2, "--powersgd-rank needs --exchange powersgd");
  expect_one_message(run(lstm("--comm ipc"), 2), 2, "--comm ipc needs GPUs");
}

}  // namespace
}  // namespace lockstep::testing
