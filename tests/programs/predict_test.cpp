// From data to predictions, with the programs.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "engine/io/files.hpp"
#include "engine/io/npy.hpp"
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

// The network of train_conv in fp64, from the saved tensors. An image is [channels, height, width].
std::vector<double> convolved(const TensorFile& model, std::vector<double> image, Index height, Index width) {
  const auto tensor = [&](const std::string& name) -> const std::vector<float>& {
    return model.tensors.at(name).values;
  };
  const Index pixels = height * width;
  for (Index at = 0; at < std::ssize(image); ++at)
    image[at] = (image[at] - tensor("data.input_mean")[at / pixels]) / tensor("data.input_std")[at / pixels];
  for (int layer = 0; model.tensors.contains(fmt::format("layers.{}.bias", layer)); ++layer) {
    const std::vector<float>& weight = tensor(fmt::format("layers.{}.weight", layer));
    const std::vector<float>& bias = tensor(fmt::format("layers.{}.bias", layer));
    const Index taps = 9 * std::ssize(image) / pixels;
    std::vector<double> next(bias.size() * pixels);
    for (Index at = 0; at < std::ssize(next); ++at) {
      next[at] = bias[at / pixels];
      for (Index tap = 0; tap < taps; ++tap) {
        const Index y = at % pixels / width + tap % 9 / 3 - 1;
        const Index x = at % width + tap % 3 - 1;
        if (y < 0 || y >= height || x < 0 || x >= width) continue;
        const double value = image[tap / 9 * pixels + y * width + x];
        next[at] += weight[at / pixels * taps + tap] * (layer > 0 ? std::max(value, 0.0) : value);
      }
    }
    image = next;
  }
  for (Index at = 0; at < std::ssize(image); ++at)
    image[at] = image[at] * tensor("data.target_std")[at / pixels] + tensor("data.target_mean")[at / pixels];
  return image;
}

class PredictImages : public Predict {
 protected:
  static constexpr Index kImages = 5;
  static constexpr Index kHeight = 6;
  static constexpr Index kWidth = 7;

  nlohmann::json train(const std::string& name, const std::string& channels) const {
    return run_for_json(
        fmt::format("train_conv --device cpu --train '{0}.npy' --train-targets '{0}-targets.npy' --valid '{0}.npy' "
                    "--valid-targets '{0}-targets.npy' --channels {1} --steps 3 --out run",
                    fixture("stacks/" + name).string(), channels));
  }
  void write_images(const std::vector<Index>& shape, float last = 0.5F) const {
    Index size = 1;
    for (const Index axis : shape) size *= axis;
    std::vector<float> values(size, last);
    for (Index at = 0; at + 1 < size; ++at) values[at] = static_cast<float>(at * at % 23) / 5 - 2;
    folder_.write("in.npy",
                  float_npy_header(shape).append(reinterpret_cast<const char*>(values.data()), sizeof(float) * size));
  }
  void expect_images(const std::vector<Index>& in, const std::vector<Index>& out, bool channels_last = false) const {
    write_images(in);
    const Index images = in.size() > 2 ? kImages : 1;
    EXPECT_EQ(run_for_json("lockstep predict --device cpu --model run --data in.npy --out out.npy --batch 2")["count"],
              images);
    const auto open = [&](const char* name) {
      const NpyArray array(folder_.path() / name);
      return channels_last ? array.swap_axes(2, 3).swap_axes(1, 2) : array;
    };
    ASSERT_EQ(NpyArray(folder_.path() / "out.npy").shape(), out);
    const NpyArray inputs = open("in.npy");
    const NpyArray outputs = open("out.npy");
    const TensorFile model = read_safetensors(folder_.path() / "run/model.safetensors");
    for (Index read = 0, written = 0; read < inputs.size();) {
      std::vector<double> image(inputs.size() / images);
      for (double& value : image) value = inputs.number(read++);
      for (const double expected : convolved(model, image, kHeight, kWidth))
        ASSERT_NEAR(outputs.number(written++), expected, 1e-4 * (1 + std::abs(expected)));
    }
  }
};

TEST_F(PredictImages, KeepTheInputsLayoutAtAnySize) {
  train("colour", "3,4,2");
  expect_images({kImages, 3, kHeight, kWidth}, {kImages, 2, kHeight, kWidth});
  expect_images({kImages, kHeight, kWidth, 3}, {kImages, kHeight, kWidth, 2}, true);
  EXPECT_EQ(read_file(folder_.path() / "out.npy").substr(0, 128),
            fmt::format("{:<127}\n", std::string("\x93NUMPY\1\0v\0", 10) +
                                         "{'descr': '<f4', 'fortran_order': False, 'shape': (5, 6, 7, 2), }"));

  expect_input_error("--model run --data in.npy --out out.csv", "its name must end in .npy");
  expect_input_error("--model run --data in.npy --out out.npy --window 3", "--window does not apply");
  expect_input_error("--model run --data in.npy --out out.npy --layout nchw", "but the model needs 3 channels");
  write_images({kImages, 3, kHeight, kWidth}, NAN);
  expect_input_error("--model run --data in.npy --out out.npy", "image 4 is not finite at line 5, column 6");
}

TEST_F(PredictImages, StayGreyAndAreScoredAsInTraining) {
  const nlohmann::json summary = train("grey", "1,4,1");
  expect_images({kImages, kHeight, kWidth}, {kImages, kHeight, kWidth});
  expect_images({kHeight, kWidth}, {kHeight, kWidth});
  const nlohmann::json scored = run_for_json(fmt::format(
      "lockstep predict --device cpu --model run --data '{0}.npy' --data-targets '{0}-targets.npy' --out out.npy",
      fixture("stacks/grey").string()));
  EXPECT_NEAR(scored["rmse"], summary["validation"]["rmse"], 1e-4);
}

TEST_F(Predict, AnAutoencoderGivesTheErrorsOfItsTrainer) {
  folder_.write("mixed.csv", log_text(true));
  for (const char* window : {"", "--window 4"}) {
    run_for_json(
        fmt::format("train_attention --device cpu --train mixed.csv --id unit --time hour --hidden 4 --steps 5 "
                    "--errors errors.csv --out run --overwrite {}",
                    window));
    predict("mixed.csv");
    const Lines errors = cells_of("errors.csv");
    const Lines lines = cells_of("out.csv");
    ASSERT_EQ(lines.size(), errors.size());
    EXPECT_EQ(lines[0][1], "prediction");
    for (std::size_t row = 1; row < lines.size(); ++row) {
      EXPECT_EQ(lines[row][0], errors[row][0]);
      EXPECT_NEAR(std::stod(lines[row][1]), std::stod(errors[row][1]), 1e-5);
    }
  }
}

// With no weights in its head the model answers its bias at every step, so the error can be worked out here.
TEST_F(Predict, AnAutoencodersErrorIsTheMeanSquareInStandardisedUnits) {
  run_for_json(
      "train_attention --device cpu --train log.csv --id unit --time hour --drop wear,state --hidden 4 --steps 1 --out "
      "run");
  TensorFile model = read_safetensors(folder_.path() / "run/model.safetensors");
  std::ranges::fill(model.tensors.at("head.weight").values, 0.0F);
  model.tensors.at("head.bias").values = {1, 0};
  model.tensors.at("data.input_mean").values = {300, 2};
  model.tensors.at("data.input_std").values = {10, 2};
  write_safetensors(folder_.path() / "run/model.safetensors", model);
  folder_.write("new.csv", "unit,hour,heat,load\nshort,0,340,10\nlong,0,310,2\nlong,1,330,4\n");
  predict("new.csv");
  // (3^2 + 4^2) / 2 and (0 + 0 + 2^2 + 1^2) / 4
  EXPECT_THAT(cells_of("out.csv"), ElementsAre(ElementsAre("id", "prediction", "time"),
                                               ElementsAre("short", "12.5", "0"), ElementsAre("long", "1.25", "1")));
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
  expect_input_error(with("model", "attention"), "it is damaged");
  expect_input_error(with("model", "forest"), "predict serves lstm, mlp, conv, attention");
  expect_input_error(with("hidden", "2000000000"), "it is damaged");
  expect_input_error(with("cell", "elman"), "it is damaged: its cell is");
  expect_input_error(with("lockstep_format", "2"), "upgrade");
  expect_input_error(with("data", "{\"version\": 3}"), "from a later Lockstep");
}

TEST_F(Predict, ThePyTorchExampleGivesTheSameValues) {
  if (std::system("python3 -c 'import torch, safetensors' 2>/dev/null") != 0) GTEST_SKIP() << "python3 has no PyTorch";
  for (const char* flags : {"--target wear --drop state --window 4 --pool last", "--target state --drop wear",
                            "--target wear --drop state --unidirectional",
                            "--target wear --drop state --window 4 --pool last --cell gru"}) {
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
