// --init and --fine-tune.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "engine/io/safetensors.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class StartingWeights : public ProgramTest {
 protected:
  // Twelve tanks of four rows, whose states are those of `states` in turn.
  void write_tanks(const std::string& name, int offset, const std::string& states = "abc") const {
    std::string table = "tank,day,level,heat,state\n";
    for (int row = 0; row < 48; ++row) {
      table +=
          fmt::format("{},{},{},{},{}\n", row / 4, row % 4, offset + row % 5, row % 7, states[row / 4 % states.size()]);
    }
    folder_.write(name, table);
  }

  static std::string lstm(const std::string& flags) { return "train_lstm --device cpu --threads 1 --batch 4 " + flags; }
  static std::string on_tanks(const std::string& flags) {
    return lstm("--train tanks.csv --id tank --time day --target state --hidden 3 --layers 1 " + flags);
  }

  TensorFile model_of(const std::string& run) const {
    return read_safetensors(folder_.path() / run / "model.safetensors");
  }
  std::string bytes_of(const std::string& run) const { return read_file(folder_.path() / run / "model.safetensors"); }

  // As PyTorch saves the model of the run "first", if its two modules have these names.
  void write_state_dict(const std::string& recurrent, const std::string& linear) const {
    TensorFile file;
    for (const auto& [name, tensor] : model_of("first").tensors) {
      if (!name.starts_with("data."))
        file.tensors[(name.starts_with("lstm") ? recurrent : linear) + name.substr(4)] = tensor;
    }
    write_safetensors(folder_.path() / "torch.safetensors", file);
  }

  void expect_refused(const std::string& command, const std::string& cause) const {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  void SetUp() override {
    write_tanks("tanks.csv", 0);
    run_for_json(on_tanks("--cell lstm --unidirectional --pool last --steps 4 --out first"));
  }
};

TEST_F(StartingWeights, AStateDictIsWarnedOfStandardisedInputs) {
  write_state_dict("lstm", "head");
  const std::string command = on_tanks("--unidirectional --pool last --steps 0 --init ");
  EXPECT_THAT(run_for_json(command + "torch.safetensors")["notes"].dump(), HasSubstr("pass --no-normalize"));
  for (const char* quiet : {"torch.safetensors --no-normalize", "first", "first/checkpoint.safetensors"})
    EXPECT_THAT(run_for_json(command + quiet)["notes"].dump(), Not(HasSubstr("--no-normalize"))) << quiet;
}

TEST_F(StartingWeights, ModulesMayBeWrappedAndHaveOtherNames) {
  const std::string command =
      on_tanks("--unidirectional --pool last --steps 0 --init torch.safetensors --out run --overwrite");
  for (const auto& [recurrent, linear] :
       {std::pair{"module.rnn", "module.fc"}, {"_orig_mod.lstm", "_orig_mod.head"}, {"model.encoder", "model.out.0"}}) {
    write_state_dict(recurrent, linear);
    EXPECT_THAT(run_for_json(command)["notes"].dump(), HasSubstr(fmt::format("{} as head", linear)));
    EXPECT_TRUE(bytes_of("run") == bytes_of("first")) << recurrent;
  }
  expect_refused(command + " --hidden 4", "has the shape");

  TensorFile deeper = read_safetensors(folder_.path() / "torch.safetensors");
  deeper.tensors["model.out.2.weight"] = deeper.tensors.at("model.out.0.weight");
  write_safetensors(folder_.path() / "torch.safetensors", deeper);
  expect_refused(command, "it has 2 linear layers");
}

TEST_F(StartingWeights, FineTuningKeepsTheSizesColumnsClassesAndNormalisationWhichInitDoesNot) {
  write_tanks("new.csv", 100, "cb");
  run_for_json(lstm("--fine-tune first --train new.csv --steps 0 --out kept"));
  EXPECT_TRUE(bytes_of("kept") == bytes_of("first"));

  run_for_json(lstm("--fine-tune first --train new.csv --steps 3 --out tuned"), 2);
  const TensorFile first = model_of("first");
  const TensorFile tuned = model_of("tuned");
  EXPECT_EQ(tuned.metadata, first.metadata);
  for (const auto& [name, tensor] : first.tensors)
    EXPECT_EQ(tuned.tensors.at(name).values == tensor.values, name.starts_with("data.")) << name;

  write_tanks("tanks.csv", 100);
  EXPECT_THAT(run_for_json(on_tanks("--unidirectional --pool last --steps 0 --init first --out init"))["notes"].dump(),
              HasSubstr("--fine-tune would keep its normalisation"));
  EXPECT_NEAR(model_of("init").tensors.at("data.input_mean").values[0],
              first.tensors.at("data.input_mean").values[0] + 100, 1e-3);
}

TEST_F(StartingWeights, FineTuningResumesToTheSameBitsAndOnlyWithItsNormalisation) {
  write_tanks("new.csv", 3);
  const std::string command = lstm("--fine-tune first --train new.csv --resume ");
  run_for_json(command + "--steps 5 --out whole");
  run_for_json(command + "--steps 2 --out parts");
  expect_refused(lstm("--train new.csv --id tank --time day --target state --hidden 3 --layers 1 --unidirectional "
                      "--pool last --resume --steps 5 --out parts"),
                 "normalisation of --fine-tune");
  run_for_json(command + "--steps 5 --out parts");
  EXPECT_TRUE(bytes_of("parts") == bytes_of("whole"));
}

TEST_F(StartingWeights, AForecastIsFineTunedAsItWasReadAndAnotherHorizonGetsANewHead) {
  const std::string stored = fixture("format-1-forecast").string();
  const std::string command =
      lstm(fmt::format("--fine-tune '{0}' --train '{0}/load.csv' --steps 0 --valid-from 2024-02-15 ", stored));
  const nlohmann::json then = nlohmann::json::parse(read_file(stored + "/summary.json"))["validation"];
  const nlohmann::json now = run_for_json(command)["validation"];
  for (const char* score : {"loss", "rmse", "naive_rmse", "coverage"}) EXPECT_NEAR(now[score], then[score], 1e-4);

  EXPECT_EQ(run_for_json(command + "--horizon 5 --out longer")["validation"]["by_lead"].size(), 5U);
  for (const auto& [name, tensor] : model_of(stored).tensors)
    EXPECT_EQ(model_of("longer").tensors.at(name).values == tensor.values, !name.starts_with("head.")) << name;
}

TEST_F(StartingWeights, WhatFineTuningCannotKeepIsRefused) {
  write_tanks("new.csv", 0, "abd");
  write_state_dict("lstm", "head");
  for (const auto& [flags, cause] : {std::pair{"first --train new.csv", "only it has the class \"d\""},
                                     {"first", "needs --train"},
                                     {"first --train tanks.csv --init first", "keep one"},
                                     {"first --train tanks.csv --no-normalize", "leave out --no-normalize"},
                                     {"first --train tanks.csv --hidden 4", "has the shape"},
                                     {"torch.safetensors --train tanks.csv", "--init takes weights alone"},
                                     {". --train tanks.csv", "give the folder of a finished run"}}) {
    expect_refused(lstm(std::string("--fine-tune ") + flags), cause);
  }
  expect_refused("train_mlp --fine-tune first --train tanks.csv", "this program trains \"mlp\"");
}

}  // namespace
}  // namespace lockstep::testing
