// A resumed run goes on with the samples and the loss that it began with.
#include "tests/long_runs/long_run.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

using ResumedSamples = LongRun;

// The fixture is never made again. Version 1 of the rules takes the id #2 for a comment, lets windows span the gap,
// drops the rows without a target, and reads only the last --train.
TEST_F(ResumedSamples, AreMadeByTheRulesThatTheRunBeganWith) {
  const std::string flags = fmt::format(
      " --train '{}' --device cpu --threads 1 --id tank --time date --target loss --missing drop --window 3 --hidden 2 "
      "--layers 1 --unidirectional --batch 4 --lr 0.05 --resume ",
      fixture("checkpoint-rules-1/tanks.csv").string());
  fs::create_directory(path("run"));
  fs::copy(fixture("checkpoint-rules-1/checkpoint.safetensors"), path("run"));
  run_for_json("train_lstm --train unread.csv" + flags + "--steps 6 --out run");
  const nlohmann::json old = run_for_json("train_lstm --train unread.csv" + flags + "--steps 10 --out run", 2);
  EXPECT_EQ(old["resumed_from"], 6);
  EXPECT_EQ(old["data_samples"], 18);
  EXPECT_NEAR(old["final_loss"], 0.8992292, 1e-5);
  EXPECT_THAT(old["notes"].dump(), HasSubstr("An earlier Lockstep began this run"));

  EXPECT_EQ(run_for_json("train_lstm" + flags + "--steps 1 --out new")["data_samples"], 21);
  TensorFile file = read_safetensors(path("new/checkpoint.safetensors"));
  EXPECT_EQ(std::exchange(file.metadata["rules_version"], "3"), "2");
  write_checkpoint(path("new/checkpoint.safetensors"), file);
  expect_one_message(run("train_lstm" + flags + "--steps 2 --out new"), 2, "begun by a later Lockstep");
}

TEST_F(ResumedSamples, OfAForecastNeedTheSameSettingsInAnySpelling) {
  std::string table = "date,price,holiday,load\n";
  for (int day = 1; day <= 30; ++day) table += fmt::format("2024-01-{:02},{},{},{}\n", day, day % 5, day % 3, day % 7);
  folder_.write("load.csv", table);
  const std::string command =
      "train_lstm --device cpu --threads 1 --hidden 2 --layers 1 --batch 4 --train load.csv --time date --target load "
      "--horizon 2 --valid-from 2024-01-24 --quantiles 0.1,0.9 --out run --resume ";
  run_for_json(command + "--known price --steps 1");
  for (const auto& [flags, cause] :
       {std::pair{"--known price --horizon 3", "--horizon is 3 now but 2"},
        {"--known price --quantiles 0.2,0.9", "--quantiles is 0.2,0.5,0.9 now but 0.1,0.5,0.9"},
        {"--known price --valid-from 2024-01-25", "--valid-from is 2024-01-25 now"},
        {"--known price --calendar", "--calendar is given now"},
        {"--known holiday", "known in advance is .holiday. now but .price."}}) {
    expect_one_message(run(command + flags + " --steps 2"), 2, cause);
  }
  const std::string same = "--known 2 --window 4 --quantiles 0.9,0.50,0.1 --valid-from 2024-01-24T00:00 --max-gap 3";
  EXPECT_EQ(run_for_json(command + same + " --steps 2")["resumed_from"], 1);
}

// The fixture is never made again. Its flags are those of its config.toml.
TEST_F(ResumedSamples, OfAStoredForecastKeepItsHistory) {
  fs::copy(fixture("format-1-forecast"), path("run"));
  const nlohmann::json before = nlohmann::json::parse(bytes("run/summary.json"))["epochs"];
  nlohmann::json after =
      run_for_json("train_lstm --config run/config.toml --train run/load.csv --epochs 3 --out run --resume")["epochs"];
  ASSERT_EQ(after.size(), 3U);
  after.erase(2);
  EXPECT_EQ(after, before);
}

}  // namespace
}  // namespace lockstep::testing
