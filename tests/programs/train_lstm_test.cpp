// train_lstm from the outside: flags, output, files and exit status.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sstream>

#include "engine/io/files.hpp"
#include "engine/run/run_folder.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"
#include "tests/support/program.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class TrainLstm : public ProgramTest {
 protected:
  static std::string tiny(const std::string& flags) {
    return "train_lstm --device cpu --inputs 4 --outputs 3 --hidden 8 --layers 2 --batch 6 " + flags;
  }
  static std::string on_fixture(const std::string& task, const std::string& flags) {
    const std::string data = fixture("pytorch/" + task + ".ts");
    return fmt::format("train_lstm --device cpu --train '{0}' --valid '{0}' --hidden 5 --batch 4 {1}", data, flags);
  }
  static std::string init_from(const std::string& name) { return fmt::format("--init '{}' ", fixture(name).string()); }

  static void expect_one_message(const Outcome& outcome, int status, const std::string& cause) {
    EXPECT_EQ(outcome.status, status) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.err.find("train_lstm: "), outcome.err.rfind("train_lstm: ")) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("Signal")));
  }
};

TEST_F(TrainLstm, ANameThatLooksLikeASettingIsPrintedAsItIs) {
  EXPECT_THAT(run_for_json(tiny("--steps 2 --out ⟨batch⟩"))["arguments"].dump(), HasSubstr("⟨batch⟩"));
  EXPECT_THAT(run("lockstep explain ⟨batch⟩ --json").out, HasSubstr("/⟨batch⟩\""));
  expect_one_message(run("train_lstm --device cpu --train ⟨v⟩.csv"), 2, "⟨v⟩.csv");
}

TEST_F(TrainLstm, AGruIsSavedResumedAndPredictsUnderItsOwnName) {
  const nlohmann::json summary = run_for_json(on_fixture("classify", "--cell gru --steps 6 --out whole"));
  EXPECT_EQ(summary["cell"], "gru");
  const TensorFile model = read_safetensors(folder_.path() / "whole/model.safetensors");
  EXPECT_THAT(model.tensors.at("gru.weight_hh_l1_reverse").shape, ::testing::ElementsAre(15, 5));

  run_for_json(on_fixture("classify", "--cell gru --steps 3 --out parts"));
  expect_one_message(run(on_fixture("classify", "--steps 6 --out parts --resume")), 2,
                     "--cell is not given now but gru");
  run_for_json(on_fixture("classify", "--cell gru --steps 6 --out parts --resume"));
  EXPECT_EQ(read_file(folder_.path() / "parts/model.safetensors"),
            read_file(folder_.path() / "whole/model.safetensors"));

  expect_one_message(run(on_fixture("classify", "--init whole")), 2, "--cell");
  const nlohmann::json scores = run_for_json(fmt::format(
      "lockstep predict --device cpu --model whole --data '{}' --out p.csv", fixture("pytorch/classify.ts").string()));
  EXPECT_EQ(scores["accuracy"], summary["validation"]["accuracy"]);
}

TEST_F(TrainLstm, NamingTheDefaultCellChangesNothingOnResuming) {
  run_for_json(tiny("--steps 2 --out run"));
  EXPECT_EQ(run_for_json(tiny("--steps 3 --out run --resume --cell lstm"))["resumed_from"], 2);
}

// These targets times this scale overflow even fp32.
TEST_F(TrainLstm, ALossScaleIsReportedAndResumesWithTheSameBits) {
  folder_.write("large.csv", "id,x,y\n1,0.5,900\n1,0.1,900\n2,-0.4,700\n2,0.3,700\n3,0.9,800\n");
  const std::string plain = "train_lstm --device cpu --train large.csv --id id --target y --hidden 5 --no-normalize ";
  const auto scaled = [&](const std::string& flags) { return plain + "--loss-scale 1.3e36 " + flags; };
  const nlohmann::json whole = run_for_json(scaled("--steps 12 --out whole"), 2);
  const Index skipped = whole["skipped_steps"];
  EXPECT_THAT(skipped, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(6)));
  EXPECT_FLOAT_EQ(whole["loss_scale"], 1.3e36F / static_cast<float>(1 << skipped));

  run_for_json(scaled("--steps 1 --out parts"), 2);
  run_for_json(scaled("--steps 7 --out parts --resume"), 2);
  const nlohmann::json parts = run_for_json(scaled("--steps 12 --out parts --resume"), 2);
  EXPECT_EQ(parts["skipped_steps"], skipped);
  EXPECT_EQ(read_file(folder_.path() / "parts/model.safetensors"),
            read_file(folder_.path() / "whole/model.safetensors"));

  const nlohmann::json unscaled = run_for_json(plain + "--steps 13 --out parts --resume");
  EXPECT_FALSE(unscaled.contains("loss_scale"));
  EXPECT_EQ(read_safetensors(folder_.path() / "parts/checkpoint.safetensors").metadata["lockstep_checkpoint"], "1");
}

TEST_F(TrainLstm, TwoRanksWriteARunFolderWithEveryField) {
  const nlohmann::json summary = run_for_json(tiny("--steps 60 --lr 0.02 --out run"), 2);
  EXPECT_EQ(summary, nlohmann::json::parse(read_file(folder_.path() / "run/summary.json")));
  const nlohmann::json released = nlohmann::json::parse(read_file(fixture("format-1/summary.json"))).flatten();
  for (const auto& field : released.items()) {
    const bool depends_on_the_run = field.key().starts_with("/arguments") || field.key().starts_with("/validation/") ||
                                    field.key().starts_with("/notes");
    EXPECT_TRUE(depends_on_the_run || summary.contains(nlohmann::json::json_pointer(field.key()))) << field.key();
  }
  EXPECT_EQ(summary["ranks"], 2);
  EXPECT_EQ(summary["comm"], "mpi");
  EXPECT_EQ(summary["tokens"], 60 * 21);
  EXPECT_EQ(summary["memory"]["driver_allocations_after_warmup"], 0);
  for (const nlohmann::json& rank : summary["account"]) {
    double sum = 0;
    for (const double ms : rank["parts"]) sum += ms;
    EXPECT_NEAR(sum, rank["step_ms"], 1e-6);
  }

  std::vector<nlohmann::json> steps;
  std::istringstream metrics(read_file(folder_.path() / "run/metrics.jsonl"));
  for (std::string line; std::getline(metrics, line);) steps.push_back(nlohmann::json::parse(line));
  ASSERT_EQ(steps.size(), 60U);
  EXPECT_EQ(steps.back()["step"], 60);
  EXPECT_EQ(steps.back()["tokens"], 21);
  EXPECT_NEAR(steps.back()["loss"], summary["final_loss"], 1e-6);
  EXPECT_LT(steps.back()["loss"], 0.6 * steps.front()["loss"].get<double>());
}

TEST_F(TrainLstm, OnACpuItRunsAFewStepsSaysSoAndPrintsPlainLinesOnce) {
  const Outcome outcome = run(tiny(""), 2);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("runs only 5 steps"));
  EXPECT_THAT(outcome.out, HasSubstr("step 5/5  loss "));
  EXPECT_THAT(outcome.out, HasSubstr("Saved in runs/"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("\x1b")));
  EXPECT_EQ(outcome.out.find("Where a step went"), outcome.out.rfind("Where a step went"));
}

TEST_F(TrainLstm, TheSavedModelHasPyTorchsNamesShapesAndValues) {
  const std::string start = "pytorch/classify-2.initial.safetensors";
  run_for_json(on_fixture("classify", init_from(start) + "--no-shuffle --steps 5 --optimizer sgd --lr 1 --out run"), 2);
  const TensorFile saved = read_safetensors(folder_.path() / "run/model.safetensors");
  const Weights expected = read_safetensors(fixture("pytorch/classify-mean-sgd.final.safetensors")).tensors;
  EXPECT_LT(update_error(read_safetensors(fixture(start)).tensors, expected, saved.tensors), kSgdMatch);
  for (const auto& tensor : saved.tensors)
    EXPECT_NE(expected.contains(tensor.first), tensor.first.starts_with("data."));
  EXPECT_EQ(saved.metadata.at("classes"), R"(["walk","run","idle"])");
}

TEST_F(TrainLstm, AModelOfFormat1OpensAndScoresAsItDid) {
  const nlohmann::json then = nlohmann::json::parse(read_file(fixture("format-1/summary.json")));
  const nlohmann::json now = run_for_json(on_fixture("regress", init_from("format-1/model.safetensors") + "--steps 0"));
  EXPECT_NEAR(now["validation"]["rmse"], then["validation"]["rmse"], 1e-3);
}

TEST_F(TrainLstm, RmseIsInTheTargetsOwnUnits) {
  const nlohmann::json validation = run_for_json(on_fixture("regress", "--epochs 1 --out run"))["validation"];
  const float deviation =
      read_safetensors(folder_.path() / "run/model.safetensors").tensors.at("data.target_std").values[0];
  EXPECT_GT(deviation, 10);
  EXPECT_NEAR(validation["rmse"], std::sqrt(validation["loss"].get<double>()) * deviation, 1e-3);
}

TEST_F(TrainLstm, LearnsASortedFile) {
  folder_.write("train.ts", sorted_ts_text(90));
  folder_.write("valid.ts", sorted_ts_text(37));
  const nlohmann::json summary =
      run_for_json("train_lstm --train train.ts --valid valid.ts --hidden 8 --batch 16 --lr 0.02", 2);
  EXPECT_EQ(summary["steps"], 20 * 6);
  EXPECT_GT(summary["validation"]["accuracy"], 0.9);
}

TEST_F(TrainLstm, RawAllocationAndThreadsChangeNoResult) {
  const std::string wide = "--hidden 96 --batch 40 --steps 4 ";
  const nlohmann::json cached = run_for_json(tiny(wide + "--threads 1"));
  const nlohmann::json raw = run_for_json(tiny(wide + "--threads 3 --raw-allocation"));
  EXPECT_NEAR(raw["final_loss"], cached["final_loss"], 1e-5);
  EXPECT_GT(raw["memory"]["driver_allocations_after_warmup"], 10);
}

TEST_F(TrainLstm, BadFlagsEndWithStatus2AndNameTheCause) {
  const std::vector<std::pair<const char*, const char*>> mistakes{
      {"--hiden 5", "unknown argument --hiden"},
      {"--batch 0", "--batch must be a whole number from 1"},
      {"--batch 1.5", "not \"1.5\""},
      {"--lr nan", "--lr must be a finite number"},
      {"--dropout 1", "below 1"},
      {"--pool max", "one of mean, last, none"},
      {"--steps", "--steps"},
      {"--out --json", "--out needs a value"},
      {"--epochs 3", "--epochs needs --train"},
      {"--valid a.ts", "--valid needs --train"},
      {"--train a.ts", "with --train the file gives the sizes"},
      {"--precision bf16", "this run is on the CPU"},
      {"--precision fp16", "this run is on the CPU"},
      {"--loss-scale 0", "--loss-scale"},
      {"--comm nccl", "--comm nccl needs GPUs"},
      {"--lstm-kernel cluster", "cluster needs a GPU"},
      {"--out /proc/none", "cannot write to the folder /proc/none"},
  };
  for (const auto& [flags, cause] : mistakes) expect_one_message(run(tiny(flags)), 2, cause);
  expect_one_message(run(tiny("--hiden 5"), 2), 2, "unknown argument");
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "runs"));
}

TEST_F(TrainLstm, BadFilesEndEveryRankWithStatus2AndOneMessage) {
  folder_.write("bad.ts", "@classLabel true a\n@data\n1,two:a\n");
  const std::string init = init_from("pytorch/classify-2.initial.safetensors");
  expect_one_message(run("train_lstm --train none.ts", 2), 2, "cannot read none.ts: No such file");
  expect_one_message(run("train_lstm --train bad.ts", 3), 2, "bad.ts:3: channel 1, step 2");
  expect_one_message(run(on_fixture("classify", init + "--hidden 6"), 2), 2,
                     "lstm.weight_ih_l0 has the shape [20, 3], but the model needs [24, 3]");
  expect_one_message(run(on_fixture("classify", init + "--layers 3")), 2, "no tensor lstm.weight_ih_l2");
  expect_one_message(run(on_fixture("classify", init + "--layers 1")), 2, "no place for its tensor");
}

TEST_F(TrainLstm, AFileThatOnlyOneRankLacksNamesThatRank) {
  folder_.write("data0.ts", sorted_ts_text(6));
  expect_one_message(run_by_rank("train_lstm --train data$RANK.ts", 2), 2, "rank 1: cannot read data1.ts");
}

TEST_F(TrainLstm, AFinishedRunIsKeptUnlessANewOneIsAllowedAndFinishes) {
  run_for_json(tiny("--out run"));
  const std::string metrics = read_file(folder_.path() / "run/metrics.jsonl");
  expect_one_message(run(tiny("--out run"), 2), 2, "already holds a run");
  expect_one_message(run(tiny("--out run --overwrite --optimizer sgd --lr 1e30"), 2), 1, "the loss at step 2");
  EXPECT_EQ(read_file(folder_.path() / "run/metrics.jsonl"), metrics);
  EXPECT_EQ(run_for_json(tiny("--out run --overwrite --steps 2"))["steps"], 2);
  EXPECT_NE(read_file(folder_.path() / "run/metrics.jsonl"), metrics);
}

TEST_F(TrainLstm, TwoRunsCannotShareAFolder) {
  const RunFolder in_use(folder_.path() / "run", IfTaken::refuse);
  expect_one_message(run(tiny("--out run")), 2, "another run is writing to run");
}

TEST_F(TrainLstm, WeightsThatOverflowInTheLastStepAreNotSaved) {
  expect_one_message(run(tiny("--steps 1 --optimizer sgd --lr 1e38 --out run"), 2), 1,
                     "the weights overflowed at step 1");
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "run/model.safetensors"));
}

TEST_F(TrainLstm, StartingFromAModelMadeAnotherWayIsPointedOut) {
  const std::string score = init_from("format-1/model.safetensors") + "--steps 0";
  EXPECT_THAT(run_for_json(on_fixture("regress", score))["notes"].dump(), Not(HasSubstr("--init")));
  const std::string notes = run_for_json(on_fixture("regress", score + " --pool last --no-normalize"))["notes"].dump();
  EXPECT_THAT(notes, HasSubstr("trained with pool mean, but this run has last"));
  EXPECT_THAT(notes, HasSubstr("normalised differently"));
}

TEST_F(TrainLstm, HelpIsPrintedOnce) {
  const Outcome outcome = run("train_lstm --help", 2);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("--bucket-mib"));
  EXPECT_EQ(outcome.out.find("Examples:"), outcome.out.rfind("Examples:"));
}

class GpuTrainLstm : public ProgramTest {
  void SetUp() override {
    if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
  }
};

// On Hopper, cuBLAS launches one tf32 kernel in clusters of several shapes as the number of tokens changes.
TEST_F(GpuTrainLstm, AGraphFollowsChangingLengthsInTf32) {
  const std::string command =
      "train_lstm --lengths random --hidden 380 --batch 190 --layers 1 --inputs 64 --outputs 8 --precision tf32 "
      "--lstm-kernel persistent --steps 25 --checkpoint-every 0";
  if constexpr (kCudaBuilt) {
    if (read_gpu_card(0).compute_capability < 80) GTEST_SKIP() << "this GPU has no tf32";
  }
  EXPECT_EQ(run_for_json(command)["final_loss"], run_for_json(command + " --no-graph")["final_loss"]);
}

TEST_F(GpuTrainLstm, TwoRanksOverNcclLearnUnderPlainMpirun) {
  const nlohmann::json summary =
      run_for_json("train_lstm --comm nccl --inputs 8 --outputs 8 --hidden 128 --layers 2 --steps 100 --lr 0.005", 2);
  EXPECT_EQ(summary["comm"], "nccl");
  EXPECT_LT(summary["final_loss"], 0.5);
  EXPECT_EQ(summary["memory"]["driver_allocations_after_warmup"], 0);
  EXPECT_EQ(summary["notes"].dump().find("share one GPU") != std::string::npos, count_gpus().count == 1);
}

}  // namespace
}  // namespace lockstep::testing
