// From a table to predictions, with the programs.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <sstream>

#include "engine/io/files.hpp"
#include "engine/io/safetensors.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Lines = std::vector<std::vector<std::string>>;

constexpr const char* kTrain =
    "train_lstm --device cpu --train log.csv --id unit --time hour --hidden 6 --batch 16 --lr 0.03 --epochs 12 --out "
    "run ";

class Predict : public ProgramTest {
 protected:
  // Six units of ten hours. A unit is hot if its number is odd.
  static std::string log_text(bool interleaved) {
    std::string text = "unit,hour,heat,load,wear,state\n";
    for (int row = 0; row < 60; ++row) {
      const int unit = interleaved ? 5 - row % 6 : row / 10;
      const int hour = interleaved ? row / 6 : row % 10;
      text += fmt::format("u{},{},{},{},{},{}\n", unit, hour, 300 + 40 * (unit % 2) + hour, (unit + 3 * hour) % 7,
                          1000 + 50 * hour, unit % 2 == 1 ? "hot" : "=cold");
    }
    return text;
  }
  void SetUp() override { folder_.write("log.csv", log_text(false)); }

  nlohmann::json predict(const std::string& data, const std::string& model = "run") const {
    return run_for_json(
        fmt::format("lockstep predict --device cpu --model '{}' --data '{}' --out out.csv", model, data));
  }
  Lines cells_of(const std::string& name) const {
    Lines lines;
    std::istringstream text(read_file(folder_.path() / name));
    for (std::string line; std::getline(text, line);) {
      std::istringstream cells(line);
      lines.emplace_back();
      for (std::string cell; std::getline(cells, cell, ',');) lines.back().push_back(cell);
    }
    return lines;
  }
  void expect_input_error(const std::string& flags, const std::string& cause) const {
    const Outcome outcome = run("lockstep predict --device cpu " + flags);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
};

TEST_F(Predict, ReproducesTheRunsScoreOnWindowsInTheInputsOrder) {
  folder_.write("mixed.csv", log_text(true));
  const nlohmann::json summary =
      run_for_json(std::string(kTrain) + "--target wear --drop state --window 4 --pool last --valid mixed.csv", 2);
  EXPECT_NEAR(predict("mixed.csv")["rmse"], summary["validation"]["rmse"], 1e-3);
  const Lines lines = cells_of("out.csv");
  ASSERT_EQ(lines.size(), 1U + 6 * 7);
  EXPECT_THAT(lines[0], ElementsAre("id", "prediction", "time", "line", "target"));
  double squares = 0;
  for (int row = 0; row < 6 * 7; ++row) {
    EXPECT_THAT(lines[row + 1], ElementsAre(fmt::format("u{}", 5 - row % 6), ::testing::_, std::to_string(3 + row / 6),
                                            std::to_string(20 + row), std::to_string(1150 + 50 * (row / 6))));
    squares += std::pow(std::stod(lines[row + 1][1]) - std::stod(lines[row + 1][4]), 2);
  }
  EXPECT_NEAR(std::sqrt(squares / (6 * 7)), summary["validation"]["rmse"], 1e-2);

  folder_.write("new.csv", "LOAD;Hour;Heat;Unit\r\n5;0;340,0;-5\r\n1;1;341;-5\r\n4;2;342;-5\r\n0;3;343;-5\r\n");
  EXPECT_EQ(predict("new.csv")["scored"], 0);
  const Lines alone = cells_of("out.csv");
  ASSERT_THAT(alone, ElementsAre(::testing::_, ElementsAre("-5", ::testing::_, "3", "5")));
  EXPECT_NEAR(std::stod(alone[1][1]), std::stod(lines[1][1]), 1e-2) << "the same values as the first window of u5";
}

TEST_F(Predict, GivesClassNamesAndProbabilitiesThatAreSafeInASpreadsheet) {
  run_for_json(std::string(kTrain) + "--target state --drop wear");
  folder_.write("new.csv", "unit,hour,heat,load\n=1+1,0,341,2\n007,0,301,2\n=1+1,1,342,3\n007,1,302,3\n");
  predict("new.csv");
  const Lines lines = cells_of("out.csv");
  ASSERT_EQ(lines.size(), 3U);
  EXPECT_THAT(lines[0], ElementsAre("id", "prediction", "time", "probability_=cold", "probability_hot"));
  EXPECT_EQ(lines[1][0] + lines[1][1] + lines[2][0] + lines[2][1], "'=1+1hot007'=cold");
  EXPECT_NEAR(std::stod(lines[1][3]) + std::stod(lines[1][4]), 1, 1e-6);

  folder_.write("less.csv", "unit,hour,heat\na,0,341\n");
  expect_input_error("--model run --data less.csv --out out.csv", "less.csv:1: it lacks the column \"load\"");
  expect_input_error("--model run --data new.csv --out ./new.csv", "this run reads it");
  EXPECT_EQ(cells_of("out.csv"), lines);
}

TEST_F(Predict, ServesAnMlpWithSeveralTargets) {
  const nlohmann::json summary = run_for_json(
      "train_mlp --device cpu --train log.csv --valid log.csv --target wear --target load --drop unit,state --out run");
  EXPECT_NEAR(predict("log.csv")["rmse"], summary["validation"]["rmse"], 1e-2);
  const Lines lines = cells_of("out.csv");
  EXPECT_EQ(lines.size(), 61U);
  EXPECT_THAT(lines[0], ::testing::IsSupersetOf({"prediction_wear", "prediction_load", "target_wear", "target_load"}));
}

// Each row of a few bytes gives 200 probabilities, so the output is far larger than the input.
TEST_F(Predict, NeedsNoMoreMemoryForALargerOutput) {
  constexpr int kClasses = 200;
  constexpr int kRows = 20000;
  std::string train = "unit,x,y\n";
  for (int label = 0; label < kClasses; ++label) train += fmt::format("u,{},class{}\n", label, label);
  folder_.write("train.csv", train);
  run_for_json("train_mlp --device cpu --train train.csv --id unit --target y --steps 1 --out run");
  const auto peak_kib = [&](int rows, bool interleaved) {
    std::string text = "unit,x\n";
    for (int row = 0; row < rows; ++row) text += fmt::format("u{},{}\n", interleaved ? row % 3 : 0, row % kClasses);
    folder_.write("new.csv", text);
    const std::string command = fmt::format(
        "cd '{}' && ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=0 exec '{}/lockstep' predict --device cpu --model "
        "run --data new.csv --out out.csv >/dev/null",
        folder_.path().string(), programs_folder().string());
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", command.c_str(), nullptr));
    int status = -1;
    rusage usage{};
    EXPECT_EQ(wait4(child, &status, 0, &usage), child);
    EXPECT_EQ(status, 0);
    return usage.ru_maxrss;
  };
  const long small = peak_kib(100, false);
  for (const bool interleaved : {false, true}) {
    // The model's raw outputs alone are 4 bytes a probability, and their text is three times that.
    EXPECT_LT(peak_kib(kRows, interleaved) - small, kRows * kClasses * 2 / 1024) << "interleaved: " << interleaved;
    EXPECT_GT(std::filesystem::file_size(folder_.path() / "out.csv"), 8U * kRows * kClasses);
  }
}

TEST_F(Predict, LeavesTheOldFileAndNoOtherIfItFailsPartWay) {
  run_for_json("train_mlp --device cpu --train log.csv --id unit --target wear --drop state --steps 1 --out run");
  TensorFile model = read_safetensors(folder_.path() / "run/model.safetensors");
  model.tensors["data.input_std"].values.back() = 1e-3F;
  write_safetensors(folder_.path() / "run/model.safetensors", model);
  folder_.write("mixed.csv", log_text(true) + "u0,10,300,3e38,1500,hot\n");
  std::filesystem::create_directory(folder_.path() / "results");
  folder_.write("results/out.csv", "old");
  expect_input_error("--model run --data mixed.csv --out results/out.csv", "(mixed.csv:62) is not finite");
  EXPECT_EQ(read_file(folder_.path() / "results/out.csv"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path() / "results"), {}), 1);
}

TEST_F(Predict, OpensAModelOfFormat1) {
  const nlohmann::json then = nlohmann::json::parse(read_file(fixture("format-1/summary.json")));
  EXPECT_NEAR(predict(fixture("pytorch/regress.ts"), fixture("format-1"))["rmse"], then["validation"]["rmse"], 1e-3);
}

TEST_F(Predict, SaysWhyItCannotServeAModel) {
  const auto with = [&](const std::string& key, const std::string& value) {
    TensorFile file = read_safetensors(fixture("format-1/model.safetensors"));
    file.metadata[key] = value;
    write_safetensors(folder_.path() / "model", file);
    return fmt::format("--model model --data '{}' --out out.csv", fixture("pytorch/regress.ts").string());
  };
  expect_input_error(with("model", "attention"), "train_attention");
  expect_input_error(with("model", "conv"), "train_conv");
  expect_input_error(with("hidden", "2000000000"), "it is damaged");
  expect_input_error(with("lockstep_format", "2"), "upgrade");
  expect_input_error(with("data", "{\"version\": 2}"), "from a later Lockstep");
}

TEST_F(Predict, ThePyTorchExampleGivesTheSameValues) {
  if (std::system("python3 -c 'import torch, safetensors' 2>/dev/null") != 0) GTEST_SKIP() << "python3 has no PyTorch";
  for (const char* flags : {"--target wear --drop state --window 4 --pool last", "--target state --drop wear",
                            "--target wear --drop state --unidirectional"}) {
    run_for_json(std::string(kTrain) + "--overwrite " + flags);
    predict("log.csv");
    const std::string command =
        fmt::format("cd '{}' && python3 '{}/examples/pytorch/load_model.py' run/model.safetensors log.csv >torch.csv",
                    folder_.path().string(), source_folder().string());
    ASSERT_EQ(std::system(command.c_str()), 0);
    const Lines ours = cells_of("out.csv");
    const Lines theirs = cells_of("torch.csv");
    ASSERT_EQ(theirs.size() + 1, ours.size());
    for (std::size_t row = 0; row < theirs.size(); ++row) {
      const std::string& value = ours[row + 1][1];
      EXPECT_EQ(theirs[row][0], ours[row + 1][0]);
      EXPECT_TRUE(value.ends_with(theirs[row][1]) || std::abs(std::stod(value) - std::stod(theirs[row][1])) < 1e-2);
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
