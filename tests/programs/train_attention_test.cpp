// train_attention as a user runs it. tests/ranks/attention_test.cpp compares its arithmetic with PyTorch's.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sstream>

#include "engine/io/files.hpp"
#include "engine/io/safetensors.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TrainAttention : public ProgramTest {
 protected:
  static std::string on_cpu(const std::string& flags) { return "train_attention --device cpu --threads 1 " + flags; }
  static std::string on_walks(const std::string& flags) {
    return on_cpu(fmt::format("--train '{}' --hidden 3 --batch 4 {}", fixture("attention/walks.ts").string(), flags));
  }

  // Without the heading.
  std::vector<std::string> column(const std::string& file, int number) const {
    std::istringstream lines(read_file(folder_.path() / file));
    std::vector<std::string> cells;
    std::string line;
    for (std::getline(lines, line); std::getline(lines, line);) {
      std::istringstream row(line);
      cells.emplace_back();
      for (int skipped = 0; skipped <= number; ++skipped) std::getline(row, cells.back(), ',');
    }
    return cells;
  }

  std::vector<double> errors_in(const std::string& file) const {
    std::vector<double> errors;
    for (const std::string& cell : column(file, 1)) errors.push_back(std::stod(cell));
    return errors;
  }
};

TEST_F(TrainAttention, TheDefaultsAreTheWorkloadAndTheWeightsHavePyTorchsNames) {
  EXPECT_EQ(run_for_json(on_cpu("--lengths full --steps 1 --out run"))["tokens"], 32 * 32);
  std::map<std::string, std::vector<Index>> expected{{"head.weight", {16, 256}}, {"head.bias", {16}}};
  for (const auto& [lstm, suffix, hidden] : {std::tuple<const char*, const char*, Index>{"encoder", "", 64},
                                             {"encoder", "_reverse", 64},
                                             {"decoder", "", 128}}) {
    expected[fmt::format("{}.weight_ih_l0{}", lstm, suffix)] = {4 * hidden, 16};
    expected[fmt::format("{}.weight_hh_l0{}", lstm, suffix)] = {4 * hidden, hidden};
    expected[fmt::format("{}.bias_ih_l0{}", lstm, suffix)] = {4 * hidden};
    expected[fmt::format("{}.bias_hh_l0{}", lstm, suffix)] = {4 * hidden};
  }
  std::map<std::string, std::vector<Index>> saved;
  for (const auto& [name, tensor] : read_safetensors(folder_.path() / "run/model.safetensors").tensors) {
    saved[name] = tensor.shape;
  }
  EXPECT_EQ(saved, expected);
}

TEST_F(TrainAttention, TheBuiltInWorkloadIsLearnt) {
  const std::string small = "--inputs 4 --hidden 8 --batch 16 --lengths full --max-length 12 --lr 0.01 --steps ";
  EXPECT_GT(run_for_json(on_cpu(small + "1"))["final_loss"], 0.8);
  EXPECT_LT(run_for_json(on_cpu(small + "150"))["final_loss"], 0.4);
}

TEST_F(TrainAttention, MemoryGrowsWithTheLengthAndNotWithItsSquare) {
  const auto peak_mib = [&](int length) -> double {
    const std::string flags = fmt::format("--hidden 4 --batch 2 --lengths full --max-length {} --steps 1", length);
    return run_for_json(on_cpu(flags))["memory"]["peak_mib"];
  };
  EXPECT_LT(peak_mib(1344), 2.1 * peak_mib(672));
}

TEST_F(TrainAttention, ErrorsAreInTheFilesOrderOnAnyRankCountAndFromASavedModel) {
  run_for_json(on_walks("--steps 4 --lr 0.05 --out run --errors run/trained.csv"));
  EXPECT_THAT(read_file(folder_.path() / "run/trained.csv"), ::testing::StartsWith("id,error,steps,set,place\n"));
  EXPECT_THAT(column("run/trained.csv", 0), ElementsAre("1", "2", "3", "4", "5", "6", "7", "8", "9"));
  EXPECT_THAT(column("run/trained.csv", 2), ElementsAre("4", "35", "1", "6", "6", "2", "70", "3", "7"));

  run_for_json(on_walks("--init run/model.safetensors --steps 0 --seed 5 --errors scored.csv"), 3);
  EXPECT_EQ(column("scored.csv", 0), column("run/trained.csv", 0));
  EXPECT_THAT(errors_in("scored.csv"), ::testing::Pointwise(::testing::DoubleNear(1e-5), errors_in("run/trained.csv")));
}

TEST_F(TrainAttention, NewRowsAreScoredWithTheSavedSizeColumnsAndScaling) {
  folder_.write("seen.csv", "unit,a,b\nu,1,7\nu,2,5\nv,3,6\nv,5,9\nv,4,8\n");
  folder_.write("new.csv", "b,unit,a\n7,u,1\n5,u,2\n7,odd,101\n5,odd,102\n");
  run_for_json(on_cpu("--hidden 3 --train seen.csv --id unit --steps 4 --out run --errors seen-errors.csv"));
  run_for_json(on_cpu("--train new.csv --init run/model.safetensors --steps 0 --errors new-errors.csv"));
  ASSERT_THAT(column("new-errors.csv", 0), ElementsAre("u", "odd"));
  EXPECT_NEAR(errors_in("new-errors.csv")[0], errors_in("seen-errors.csv")[0], 1e-5);
  EXPECT_GT(errors_in("new-errors.csv")[1], 1000);
}

TEST_F(TrainAttention, AnErrorsFileThatCannotBeIsRefusedBeforeTraining) {
  const std::string table = "id,a\n1,2\n1,3\n";
  folder_.write("table.csv", table);
  for (const auto& [command, cause] : std::vector<std::pair<std::string, std::string>>{
           {on_cpu("--errors errors.csv"), "--errors needs --train"},
           {on_cpu("--train table.csv --id id --errors ./table.csv"), "this run reads it"},
           {on_walks("--errors absent/errors.csv"), "cannot write in"},
           {on_walks("--errors run/summary.json"), "must end in .csv"},
           {on_walks("--lstm-kernel cluster"), "needs a GPU"}}) {
    const Outcome outcome = run(command + " --out run");
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(folder_.path() / "run")) << command;
  }
  EXPECT_EQ(read_file(folder_.path() / "table.csv"), table);
}

class GpuTrainAttention : public ProgramTest {
  void SetUp() override {
    if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
  }
};

TEST_F(GpuTrainAttention, LearnsTheWorkloadWithoutCallingTheDriver) {
  const nlohmann::json summary = run_for_json("train_attention --lengths full");
  EXPECT_LT(summary["final_loss"], 0.2);
  EXPECT_EQ(summary["memory"]["driver_allocations_after_warmup"], 0);
}

TEST_F(GpuTrainAttention, LongSequencesGiveTheCpusLoss) {
  const std::string command =
      "train_attention --hidden 8 --batch 3 --lengths mixed --max-length 1344 --steps 3 --lr 0.02";
  EXPECT_NEAR(run_for_json(command)["final_loss"], run_for_json(command + " --device cpu")["final_loss"], 5e-3);
}

}  // namespace
}  // namespace lockstep::testing
