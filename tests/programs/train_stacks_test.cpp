// train_mlp and train_conv from the outside. tests/ranks has their arithmetic on every variant and rank count.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <sstream>

#include "engine/io/files.hpp"
#include "engine/io/npy.hpp"
#include "tests/support/program.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

class StackProgram : public ProgramTest {
 protected:
  using Mistakes = std::vector<std::pair<std::string, const char*>>;

  static std::string file(const std::string& name) { return fmt::format("'{}' ", fixture("stacks/" + name).string()); }

  std::vector<double> logged_losses(const std::string& run) const {
    std::vector<double> losses;
    std::istringstream metrics(read_file(folder_.path() / run / "metrics.jsonl"));
    for (std::string line; std::getline(metrics, line);) {
      const nlohmann::json step = nlohmann::json::parse(line);
      losses.push_back(step.at("loss"));
      EXPECT_EQ(step.at("step"), losses.size());
    }
    return losses;
  }

  // `command` has the data and the flags of that case in scripts/stack_oracle.py.
  void expect_pytorchs_run(const std::string& name, const std::string& command, double limit, int ranks = 0) const {
    const std::string start = name + ".initial.safetensors";
    const nlohmann::json summary = run_for_json(
        command + " --init " + file(start) + "--precision fp32 --batch 4 --no-shuffle --steps 5 --out run --overwrite",
        ranks);
    EXPECT_LT(update_error(read_safetensors(fixture("stacks/" + start)).tensors,
                           read_safetensors(fixture("stacks/" + name + ".final.safetensors")).tensors,
                           read_safetensors(folder_.path() / "run/model.safetensors").tensors),
              limit);
    for (const nlohmann::json& each : nlohmann::json::parse(read_file(fixture("stacks/cases.json")))) {
      if (each.at("name") != name) continue;
      EXPECT_THAT(logged_losses("run"), Pointwise(DoubleNear(1e-4), each.at("losses").get<std::vector<double>>()));
      EXPECT_NEAR(summary["validation"]["loss"], each.at("validation_loss"), 1e-4);
    }
  }

  void expect_rejected(const std::string& program, const Mistakes& mistakes) const {
    for (const auto& [flags, cause] : mistakes) {
      const Outcome outcome = run(fmt::format("{} --device cpu {}", program, flags));
      EXPECT_EQ(outcome.status, 2) << flags;
      EXPECT_THAT(outcome.err, HasSubstr(cause));
    }
    EXPECT_FALSE(std::filesystem::exists(folder_.path() / "runs"));
  }
};

using TrainMlp = StackProgram;

TEST_F(TrainMlp, EveryVariantLogsTheLossOfAFreshBatchAtEachStep) {
  constexpr std::size_t kSteps = 600;  // more than one launch of the fused kernel takes
  for (const char* variant : {"launch", "graph", "fused"}) {
    const nlohmann::json summary =
        run_for_json(fmt::format("train_mlp --mlp-kernel {0} --steps {1} --out {0}", variant, kSteps));
    EXPECT_EQ(summary["kernel"], variant);
    EXPECT_EQ(summary["tokens"], kSteps * 64);
    EXPECT_EQ(summary["memory"]["driver_allocations_after_warmup"], 0);
    EXPECT_THAT(logged_losses(variant), Pointwise(DoubleNear(1e-4), logged_losses("launch")));
  }
  const std::vector<double> learning = logged_losses("fused");
  ASSERT_EQ(learning.size(), kSteps);
  EXPECT_LT(learning.back(), 0.5 * learning.front());

  // With the weights at rest, only a new batch can change the loss.
  run_for_json(fmt::format("train_mlp --mlp-kernel fused --lr 0 --steps {} --out still", kSteps));
  const std::vector<double> still = logged_losses("still");
  EXPECT_GT(std::set(still.begin(), still.end()).size(), kSteps - 3);
}

TEST_F(TrainMlp, TakesTheFastestVariantThatServesAndSaysWhy) {
  const auto expect_choice = [&](const std::string& flags, int ranks, const char* variant, const char* reason) {
    const nlohmann::json summary = run_for_json("train_mlp --steps 2 " + flags, ranks);
    EXPECT_EQ(summary["kernel"], variant) << flags;
    EXPECT_THAT(summary["notes"].dump(), HasSubstr(reason));
  };
  if (count_gpus().count > 0) expect_choice("--widths 5,7,9,2 --activation tanh", 0, "fused", "");
  expect_choice("--device cpu", 0, "graph", "a CPU has no launches to save");
  expect_choice("", 2, "graph", "it is for one rank");
  expect_choice("--widths 3,400,400,3", 0, "graph", "the network and its batch take");
  expect_choice("--accumulate 2", 0, "launch", "it would ignore --accumulate");
}

TEST_F(TrainMlp, AFileGetsReluAndAdamAndEndsAtPyTorchsModel) {
  const std::string rows = file("classify.ts");
  expect_pytorchs_run("mlp-relu", "train_mlp --widths 3,9,6,3 --lr 0.01 --train " + rows + "--valid " + rows,
                      kAdamMatch);
}

TEST_F(TrainMlp, MistakesEndWithStatus2AndNameTheCause) {
  expect_rejected("train_mlp", {{"--widths 3,,3", "--widths must list"},
                                {"--widths 3,8,3 --hidden 4", "leave out --hidden"},
                                {"--widths 4,8,3 --train " + file("classify.ts"), "3,8,3, not 4,8,3"},
                                {"--widths 3,400,400,3 --mlp-kernel fused", "--mlp-kernel fused cannot serve this run"},
                                {fmt::format("--window 3 --train '{}'", fixture("pytorch/classify.ts").string()),
                                 "an MLP takes single rows"}});
}

class TrainConv : public StackProgram {
 protected:
  void write_array(const std::string& name, const std::string& shape, const std::vector<float>& values) const {
    const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({})}}\n", shape);
    folder_.write(name, std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
                            std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)));
  }

  void write_channels_last(const std::string& name) const {
    const NpyArray turned = NpyArray(fixture("stacks/" + name)).swap_axes(1, 2).swap_axes(2, 3);
    std::vector<float> values(turned.size());
    turned.read(0, values);
    write_array(name, fmt::format("{}", fmt::join(turned.shape(), ", ")), values);
  }
};

TEST_F(TrainConv, TheBuiltInWorkloadLearnsToDenoise) {
  const nlohmann::json summary = run_for_json("train_conv --size 16x24 --channels 1,8,1 --steps 90 --lr 0.01", 2);
  EXPECT_EQ(summary["tokens"], 30 * 9);
  EXPECT_EQ(summary["memory"]["driver_allocations_after_warmup"], 0);
  EXPECT_LT(summary["final_loss"], 0.125) << "half of what handing the input on would leave";
}

TEST_F(TrainConv, ImagesWithTheChannelsLastEndAtPyTorchsModel) {
  for (const char* name : {"colour.npy", "colour-targets.npy"}) write_channels_last(name);
  expect_pytorchs_run("conv-colour",
                      "train_conv --channels 3,4,2 --lr 0.01 --train colour.npy --train-targets colour-targets.npy "
                      "--valid colour.npy --valid-targets colour-targets.npy",
                      kAdamMatch, 2);
}

TEST_F(TrainConv, ImagesWithoutTargetsAreDenoised) {
  constexpr int kSide = 12;
  std::vector<float> stripes(std::size_t{4} * kSide * kSide);
  for (std::size_t at = 0; at < stripes.size(); ++at) stripes[at] = at / kSide % 8 < 4 ? 0 : 200;
  write_array("stripes.npy", fmt::format("4, {0}, {0}", kSide), stripes);
  const std::string command =
      "train_conv --train stripes.npy --valid stripes.npy --channels 1,8,1 --lr 0.02 --epochs 60";
  const double rmse = run_for_json(command)["validation"]["rmse"];
  EXPECT_LT(rmse, 35) << "the noise is 50 grey levels";
  EXPECT_GT(rmse, 1.2 * run_for_json(command + " --noise 0")["validation"]["rmse"].get<double>());
}

TEST_F(TrainConv, ImagesOnTheDeviceAndImagesReadForEachBatchGiveTheSameBits) {
  std::vector<float> pixels(std::size_t{5} * 401 * 401);  // more than one upload takes
  for (std::size_t at = 0; at < pixels.size(); ++at) pixels[at] = static_cast<float>(at % 251);
  write_array("large.npy", "5, 401, 401", pixels);
  const auto notes_of = [&](const std::string& flags) {
    return run_for_json("train_conv --train large.npy --layers 1 --batch 3 --steps 2 " + flags)["notes"].dump();
  };
  EXPECT_THAT(notes_of("--out kept"), Not(HasSubstr("--resident-mib")));
  EXPECT_THAT(notes_of("--out read --resident-mib 1"), HasSubstr("--train are read anew for each batch"));
  notes_of("--out host --host-data");
  EXPECT_EQ(logged_losses("kept"), logged_losses("read"));
  EXPECT_EQ(logged_losses("host"), logged_losses("read"));
}

TEST_F(TrainConv, ARepeatedFileFlagGetsANote) {
  const std::string command = "train_conv --layers 1 --steps 1 --train " + file("grey.npy");
  EXPECT_THAT(run_for_json(command)["notes"].dump(), Not(HasSubstr("Only the last")));
  EXPECT_THAT(run_for_json(command + "--train " + file("grey.npy"))["notes"].dump(),
              HasSubstr("Only the last --train"));
}

TEST_F(TrainConv, MistakesEndWithStatus2AndNameTheCause) {
  write_array("line.npy", "4,", {1, 2, 3, 4});
  write_array("hole.npy", "2, 1, 2", {1, 2, 3, NAN});
  const std::string grey = "--train " + file("grey.npy");
  expect_rejected("train_conv", {{"--size 8x", "each side in --size"},
                                 {"--size 60000", "over 2^31 values"},
                                 {"--conv-kernel cudnn", "needs a GPU"},
                                 {"--train line.npy", "of the shape (4,)"},
                                 {"--train hole.npy", "image 1 is not finite at line 0, column 1"},
                                 {grey + "--size 8", "the file gives the sizes"},
                                 {grey + "--channels 3,8,3", "1,8,1, not 3,8,3"},
                                 {grey + "--train-targets hole.npy", "a target of its own size"},
                                 {grey + "--valid " + file("colour.npy"), "the size and channels of --train"}});
}

}  // namespace
}  // namespace lockstep::testing
