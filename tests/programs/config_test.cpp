#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class Config : public ProgramTest {
 protected:
  Config() { folder_.write("my data.ts", sorted_ts_text(12)); }
  std::string bytes(const std::string& name) const { return read_file(folder_.path() / name); }
};

TEST_F(Config, EachTrainersSavedFlagsTrainTheSameModel) {
  for (const std::string flags : {"lstm --train 'my data.ts' --hidden 3 --unidirectional --epochs 2 --holdout 0.25",
                                  "mlp --widths 3,4,2 --steps 3", "conv --size 4 --channels 1,2,1 --steps 2",
                                  "attention --train 'my data.ts' --hidden 3 --steps 2"}) {
    const std::string trainer = "train_" + flags.substr(0, flags.find(' '));
    run_for_json("train_" + flags + " --device cpu --threads 1 --batch 4 --seed 7 --out first --overwrite");
    const nlohmann::json again = run_for_json(trainer + " --config first/config.toml --out again --overwrite");
    EXPECT_TRUE(bytes("again/model.safetensors") == bytes("first/model.safetensors")) << flags;
    EXPECT_EQ(bytes("again/config.toml"), bytes("first/config.toml"));
    EXPECT_THAT(again["arguments"].dump(), HasSubstr(R"("--seed","7")"));
  }
}

TEST_F(Config, ARunResumesFromItsOwnOnOtherRanksAndLeavesTheUsersAlone) {
  const std::string own = "train = '../my data.ts'\nhidden = 3\ndevice = 'cpu'\nthreads = 1\nsteps = 2\n";
  std::filesystem::create_directory(folder_.path() / "run");
  folder_.write("run/config.toml", own);
  run_for_json("train_lstm --config run/config.toml --out run");
  EXPECT_EQ(bytes("run/config.toml"), own);
  EXPECT_EQ(run_for_json("train_lstm --config run/config.saved.toml --out run --resume --steps 3", 2)["resumed_from"],
            2);
}

TEST_F(Config, ABadValueIsNamedWithItsLine) {
  folder_.write("flags.toml", "steps = 1\nhidden = 'many'\n");
  const Outcome outcome = run("train_lstm --config flags.toml");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("flags.toml:2: --hidden must be a whole number"));
}

}  // namespace
}  // namespace lockstep::testing
