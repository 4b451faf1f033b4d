// A run that is killed, signalled or extended ends as an unbroken one does.
#include <dirent.h>
#include <sys/file.h>

#include <csignal>
#include <thread>

#include "kernels/runtime/handle.hpp"
#include "kernels/runtime/random.hpp"
#include "tests/long_runs/long_run.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

struct Victim {
  std::string name;
  std::string command;
  int ranks = 0;
  int checkpoint_every = 4;
  int kills = 2;
};

std::vector<Victim> victims_on(const std::string& device, int lstm_kills) {
  const std::string mlp = "train_mlp --hidden 16 --batch 8 --activation tanh ";
  std::vector<Victim> victims{
      {.name = "Lstm", .command = std::string(kLstmOnFiles) + "--patience 1000000", .kills = lstm_kills},
      {"LstmOnTwoRanks", kLstmOnFiles, 2},
      {"Sharded", std::string(kLstmOnFiles) + "--exchange sharded", 3},
      {"PowerSgd", std::string(kLstmOnFiles) + "--exchange powersgd --powersgd-rank 2", 2},
      {"FusedMlp", mlp + "--mlp-kernel fused --optimizer adam --warmup 50", 0, 37},
      {"GraphMlp", mlp + "--mlp-kernel graph", 0, 37},
      {"GraphMlpWithAdam", mlp + "--mlp-kernel graph --optimizer adam --warmup 50", 0, 37},
      {"Conv", "train_conv --size 8 --channels 1,8,8,1"},
      {"Attention", "train_attention --train train.ts --hidden 8 --batch 8"}};
  for (Victim& victim : victims) victim.command += " --threads 1 --device " + device;
  return victims;
}

class Killed : public LongRun, public ::testing::WithParamInterface<Victim> {
 protected:
  void SetUp() override { skip_without_hardware_for(GetParam().command); }

  fs::file_time_type checkpoint_time() const {
    std::error_code none_yet;
    return fs::last_write_time(path("run/checkpoint.safetensors"), none_yet);
  }

  // The ranks of a killed mpirun live on a little, and write further checkpoints.
  void wait_until_the_folder_is_free() const {
    const Handle<DIR*, closedir> run(opendir(path("run").c_str()));
    ASSERT_TRUE(run);
    ASSERT_EQ(flock(dirfd(run.get()), LOCK_EX), 0);
  }
};

TEST_P(Killed, AtRandomTimesAndResumedItEndsWithTheSameBits) {
  const Victim& victim = GetParam();
  const std::string resume =
      fmt::format("{} --out run --resume --checkpoint-every {}", victim.command, victim.checkpoint_every);
  for (int kill = 0; kill < victim.kills; ++kill) {
    // Most come within a few steps and checkpoints of the first checkpoint, and every fifth during the start.
    const bool early = kill % 5 == 4;
    const fs::file_time_type before = checkpoint_time();
    Job job(folder_, resume + kForEver, victim.ranks);
    if (!early) job.wait_until([&] { return checkpoint_time() != before; });
    std::this_thread::sleep_for(std::chrono::microseconds(RandomKey().child(kill).below(early ? 300'000 : 20'000)));
    job.signal_job(SIGKILL);
  }

  wait_until_the_folder_is_free();
  const std::string length = fmt::format(" --steps {}", checkpoint_step() + 5 * victim.checkpoint_every);
  EXPECT_GT(run_for_json(resume + length, victim.ranks)["resumed_from"], 0);
  run_for_json(victim.command + length + " --out unbroken", victim.ranks);
  expect_same_bits("run", "unbroken");
}

std::string victims_name(const ::testing::TestParamInfo<Victim>& info) { return info.param.name; }
INSTANTIATE_TEST_SUITE_P(Cpu, Killed, ::testing::ValuesIn(victims_on("cpu", 20)), victims_name);
INSTANTIATE_TEST_SUITE_P(Gpu, Killed, ::testing::ValuesIn(victims_on("cuda", 2)), victims_name);

class Resumed : public LongRunOn {
 protected:
  Weights weights(const std::string& run) const {
    return read_checkpoint(path(run + "/checkpoint.safetensors")).weights;
  }
};

// On a GPU, the checkpoint goes from there to the CPU and back.
TEST_P(Resumed, MidEpochOnOtherRanksAndDevicesItTakesTheNextBatchAndAgreesToRounding) {
  const std::string command = lstm("--precision fp32 ");
  run_for_json(command + "--device cpu --steps 1 --out first");
  run_for_json(command + "--device cpu --steps 20 --out unbroken");
  run_without_finishing(command + "--steps 7", 2);
  EXPECT_EQ(run_for_json(command + "--device cpu --steps 13 --out run --resume", 3)["resumed_from"], 7);
  EXPECT_EQ(run_for_json(command + "--steps 20 --out run --resume --accumulate 2")["resumed_from"], 13);

  EXPECT_EQ(metric("run", "tokens"), metric("unbroken", "tokens"));
  EXPECT_THAT(metric("run", "loss"), ::testing::Pointwise(::testing::DoubleNear(1e-4), metric("unbroken", "loss")));
  const double error = update_error(weights("first"), weights("unbroken"), weights("run"));
  RecordProperty("update_error", fmt::format("{:.2g}", error));
  EXPECT_LT(error, kSgdMatch);
}

TEST_P(Resumed, AfterASignalItFollowsItsCosineToTheSameBits) {
  const std::string command = lstm("--schedule cosine --out ");
  Job job(folder_, command + "run --steps 100 --slow-loader 200", 2);
  job.wait_until([&] { return has_taken_a_step(); });
  job.signal_job(SIGUSR1);
  EXPECT_EQ(job.wait_for_end(), 0) << job.errors();
  EXPECT_THAT(job.output(), HasSubstr(fmt::format("Stopped by a signal at step {}.", checkpoint_step())));
  EXPECT_EQ(nlohmann::json::parse(bytes("run/summary.json"))["finished"], false);

  EXPECT_EQ(run_for_json(command + "run --resume", 2)["steps"], 100);  // the checkpoint remembers the length
  run_for_json(command + "unbroken --steps 100", 2);
  expect_same_bits("run", "unbroken");
}

TEST_P(Resumed, EarlyStoppingKeepsTheBestWeightsAlsoAcrossAResume) {
  // Some labels are wrong, so the validation loss falls and then rises as the model grows sure of itself.
  std::string valid = sorted_ts_text(10);
  for (int wrong = 0; wrong < 2; ++wrong) valid.replace(valid.find(":a\n"), 3, ":c\n");
  folder_.write("valid.ts", valid);
  const std::string patient = lstm("--patience 3 --epochs 200");
  const nlohmann::json stopped = run_for_json(patient + " --out unbroken");
  const Index best_step = stopped["best_step"];
  EXPECT_GT(best_step, 6);
  EXPECT_EQ(stopped["steps"], best_step + 3 * 6);
  EXPECT_EQ(stopped["stopped_early"], true);

  const nlohmann::json best = run_for_json(lstm(fmt::format("--steps {} --out best", best_step)));
  EXPECT_EQ(stopped["validation"], best["validation"]);
  EXPECT_TRUE(bytes("unbroken/model.safetensors") == bytes("best/model.safetensors"));

  run_without_finishing(fmt::format("{} --steps {}", patient, best_step + 8));
  run_for_json(patient + " --out run --resume");
  expect_same_bits("run", "unbroken");
}

INSTANTIATE_TEST_SUITE_P(Cpu, Resumed, ::testing::Values("--device cpu"), LongRunOn::last_word);
INSTANTIATE_TEST_SUITE_P(Gpu, Resumed, ::testing::Values("--device cuda"), LongRunOn::last_word);

class RunsFolder : public LongRun {
 protected:
  static std::string lstm(const std::string& flags) { return kLstmOnFiles + ("--device cpu " + flags); }
  std::map<std::string, std::string> results() const {
    std::map<std::string, std::string> files;
    for (const char* name : {"metrics.jsonl", "model.safetensors", "checkpoint.safetensors"})
      files[name] = bytes(std::string("run/") + name);
    return files;
  }
  nlohmann::json stored_summary() const { return nlohmann::json::parse(bytes("run/summary.json")); }
};

TEST_F(RunsFolder, EachStopSignalCheckpointsAndStops) {
  for (const auto& [signal, ranks] :
       {std::pair{SIGINT, 0}, {SIGTERM, 0}, {SIGHUP, 0}, {SIGPIPE, 0}, {SIGUSR1, 2}, {SIGHUP, 2}}) {
    fs::remove_all(path("run"));
    Job job(folder_, lstm("--out run --checkpoint-every 0") + kForEver, ranks);
    job.wait_until([&] { return has_taken_a_step(); });
    ranks == 0 ? job.signal_job(signal) : job.signal_rank(1, signal);
    ASSERT_EQ(job.wait_for_end(), 0) << job.errors();
    EXPECT_THAT(job.output(), HasSubstr("To go on, repeat the command with --resume"));
    EXPECT_EQ(checkpoint_step(), std::ssize(metric("run", "step")));
  }
  expect_one_message(run(lstm("--out run")), 2, "holds a run that has not finished; pass --resume");
}

TEST_F(RunsFolder, AFinishedRunIsDoneAtOnceAndStaysUntilALongerOneHasFinished) {
  const nlohmann::json summary = run_for_json(lstm("--steps 7 --out run --resume"));
  const auto finished = results();
  EXPECT_EQ(run_for_json(lstm("--steps 7 --out run --resume"), 2), summary);
  expect_one_message(run(lstm("--steps 9 --out run")), 2, "already holds a run");

  Job longer(folder_, lstm("--out run --resume") + kForEver, 0);
  longer.wait_until([&] { return longer.output().find("validation loss") != std::string::npos; });
  longer.signal_job(SIGUSR1);
  EXPECT_EQ(longer.wait_for_end(), 0);
  EXPECT_TRUE(results() == finished);
  nlohmann::json unfinished = summary;
  unfinished["finished"] = false;
  EXPECT_TRUE(stored_summary() == unfinished);

  const Index reached = read_checkpoint(path("run/checkpoint.safetensors.next")).position.step;
  const std::string length = fmt::format("--steps {} ", reached + 5);
  EXPECT_EQ(run_for_json(lstm(length + "--out run --resume"))["resumed_from"], reached);
  run_for_json(lstm(length + "--out unbroken"));
  expect_same_bits("run", "unbroken");
  for (const fs::path& file : fs::directory_iterator(path("run"))) EXPECT_NE(file.extension(), ".next");
}

TEST_F(RunsFolder, AFinishedRunThatIsExtendedAndKilledIsNotFinishedAndKeepsItsFiles) {
  run_for_json(lstm("--steps 7 --out run"));
  const auto finished = results();
  for (const int signal : {SIGKILL, SIGTERM}) {
    Job longer(folder_, lstm("--out run --resume") + kForEver, 0);
    longer.wait_until([&] { return longer.output().find("validation loss") != std::string::npos; });
    longer.signal_job(signal);
    longer.wait_for_end();
    EXPECT_EQ(stored_summary()["finished"], false);
    EXPECT_TRUE(results() == finished);
  }
}

TEST_F(RunsFolder, AStoppedReplacementOfAFinishedRunIsNotFinished) {
  run_for_json(lstm("--steps 7 --out run"));
  Job other(folder_, lstm("--out run --overwrite") + kForEver, 0);
  other.wait_until([&] { return other.output().find("validation loss") != std::string::npos; });
  EXPECT_EQ(stored_summary()["finished"], true);  // until it has a checkpoint, there is only the old run to resume
  other.signal_job(SIGUSR1);
  EXPECT_EQ(other.wait_for_end(), 0);
  EXPECT_EQ(stored_summary()["finished"], false);
}

TEST_F(RunsFolder, AMovedFolderKeepsItsRunAndTheNewOwnerOfItsNameIsLeftAlone) {
  Job job(folder_, lstm("--out run") + kForEver, 0);
  job.wait_until([&] { return has_taken_a_step(); });
  fs::rename(path("run"), path("moved"));
  const nlohmann::json second = run_for_json(lstm("--steps 3 --out run"));
  const auto second_files = results();
  job.signal_job(SIGUSR1);
  EXPECT_EQ(job.wait_for_end(), 0) << job.errors();
  EXPECT_TRUE(results() == second_files && stored_summary() == second);
  EXPECT_THAT(job.output(), ::testing::ContainsRegex("Saved in .*/moved\n"));
  for (const char* name : {"summary.json", "model.safetensors", "trace.json", "report.html"})
    EXPECT_TRUE(fs::exists(path("moved") / name)) << name;
  EXPECT_EQ(read_checkpoint(path("moved/checkpoint.safetensors")).position.step, std::ssize(metric("moved", "step")));
}

TEST_F(RunsFolder, WhenItsFolderIsRemovedARunSavesItsWeightsElsewhereAndFails) {
  run_for_json(lstm("--steps 40 --out unbroken"));
  for (const std::string checkpoints : {"", "--checkpoint-every 0"}) {
    for (const char* name : {"run", "runs"}) fs::remove_all(path(name));
    Job job(folder_, lstm("--steps 40 --slow-loader 50 --out run " + checkpoints), 0);
    job.wait_until([&] { return has_taken_a_step(); });
    job.signal_job(SIGSTOP);
    fs::remove_all(path("run"));
    const nlohmann::json second = run_for_json(lstm("--steps 3 --out run"));
    const auto second_files = results();
    job.signal_job(SIGCONT);
    EXPECT_EQ(job.wait_for_end(), 1);
    ASSERT_TRUE(results() == second_files && stored_summary() == second);

    const std::string rescued = fs::relative(*fs::directory_iterator(path("runs")), folder_.path());
    EXPECT_THAT(job.errors(),
                HasSubstr("the folder run was removed during the run; the weights were saved in " + rescued));
    if (checkpoints.empty()) {
      EXPECT_EQ(run_for_json(lstm("--resume --out " + rescued))["resumed_from"], 40);
    }
    EXPECT_TRUE(bytes(rescued + "/model.safetensors") == bytes("unbroken/model.safetensors"));
  }
}

TEST_F(RunsFolder, UnderNohupAHangupIsIgnored) {
  Job job(folder_, lstm("--out run --steps 30 --slow-loader 30"), 0, "nohup");
  job.wait_until([&] { return has_taken_a_step(); });
  job.signal_job(SIGHUP);
  EXPECT_EQ(job.wait_for_end(), 0);
  EXPECT_EQ(stored_summary()["finished"], true);
}

TEST_F(RunsFolder, AHangupOfMpirunLeavesACheckpoint) {
  Job job(folder_, lstm("--out run") + kForEver, 2);
  job.wait_until([&] { return has_taken_a_step(); });
  job.signal_job(SIGHUP);
  job.wait_for_end();
  EXPECT_GT(checkpoint_step(), 0);
}

TEST_F(RunsFolder, OutputThatCannotBeWrittenStopsTheRunWithACheckpoint) {
  folder_.write("head.sh", "set -o pipefail; \"$@\" | head -n 12");
  folder_.write("full.sh", "exec \"$@\" >/dev/full");
  for (const auto& [wrapper, status, cause] :
       {std::tuple{"bash head.sh", 0, "Broken pipe"}, {"bash full.sh", 1, "No space left on device"}}) {
    fs::remove_all(path("run"));
    Job job(folder_, lstm("--out run") + kForEver, 0, wrapper);
    ASSERT_EQ(job.wait_for_end(), status);
    EXPECT_THAT(job.errors(), ::testing::AllOf(HasSubstr(cause), HasSubstr("--resume")));
    EXPECT_EQ(checkpoint_step(), std::ssize(metric("run", "step")));
  }
  fs::remove_all(path("run"));
  Job(folder_, lstm("--out run") + kForEver, 2, "bash head.sh").wait_for_end();
  EXPECT_GT(checkpoint_step(), 0);
}

TEST_F(RunsFolder, ResumingComparesWhatColumnsAndClassesAreCalled) {
  const auto write_table = [&](const std::string& header, const std::string& label) {
    std::string table = header + "\n";
    for (int row = 0; row < 48; ++row)
      table += fmt::format("{},{},{},{},{},{}\n", row / 4, row % 4, row % 5, row % 7, row % 3, row < 24 ? "a" : label);
    folder_.write("table.csv", table);
  };
  const std::string command = "train_lstm --device cpu --threads 1 --hidden 4 --train table.csv --out run --resume ";
  const std::string columns = "--id unit --time t --target y --drop z ";
  write_table("unit,t,u,v,z,y", "b");
  run_for_json(command + columns + "--steps 1");
  write_table("unit,t,v,u,z,y", "b");
  expect_one_message(run(command + columns + "--steps 2"), 2, "input columns is .v, u. now but .u, v. in");
  write_table("unit,t,u,v,z,y", "c");
  expect_one_message(run(command + columns + "--steps 2"), 2, "list of classes");
  write_table("unit,t,U,V,z,y", "b");
  expect_one_message(run(command + "--id unit --time t --target y --drop u --steps 2"), 2, "the data .* is not that");
  expect_one_message(run(command + columns + "--missing zero --steps 2"), 2, "--missing is zero");
  EXPECT_EQ(
      run_for_json(command +
                   "--id UNIT --time 2 --target Y --drop 5 --missing error --task classify --steps 2")["resumed_from"],
      1);
}

TEST_F(RunsFolder, ResumingAcceptsOtherSpellingsOfTheSameSettings) {
  for (const auto& [first, same, other] :
       {std::tuple{"train_lstm --hidden 4 --layers 1",
                   "--inputs 512 --outputs 512 --lengths ramp --dropout 0.5 --dropout 0 --forward-only --backward",
                   "--dropout 0.5"},
        {"train_attention --hidden 4 --lengths full", "--inputs 16 --max-length 32 --lengths full", "--max-length 31"},
        {"train_mlp --hidden 4 --layers 2 --inputs 3 --outputs 2", "--hidden 04 --activation none",
         "--activation relu"},
        {"train_conv --channels 1,4,1 --size 8", "--size 8x8 --images 9 --noise 0.50", "--size 8x4"}}) {
    const std::string command = fmt::format("{} --device cpu --threads 1 --batch 2 --out run --resume ", first);
    fs::remove_all(path("run"));
    run_for_json(command + "--steps 1");
    expect_one_message(run(command + other + " --steps 2"), 2, "what would change its result");
    const Outcome outcome = run(command + same + " --steps 2");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
}

TEST_F(RunsFolder, ARunKilledAfterItsLastCheckpointOnlyWritesItsFiles) {
  run_for_json(lstm("--steps 7 --out unbroken"), 2);
  run_without_finishing(lstm("--steps 7"), 2);
  const Outcome outcome = run(lstm("--steps 7 --out run --resume"), 2);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::Not(::testing::ContainsRegex("\\b(nan|inf)\\b")));
  expect_same_bits("run", "unbroken");
}

TEST_F(RunsFolder, WhatWouldChangeTheResultIsRefusedByNameAndNothingIsLost) {
  run_without_finishing(lstm("--steps 7"));
  const std::string checkpoint = bytes("run/checkpoint.safetensors");
  folder_.write("other.ts", sorted_ts_text(44));
  for (const auto& [flags, cause] : {std::pair{"--lr 0.02", "--lr is 0.02 now but 0.01 in the checkpoint"},
                                     {"--hidden 8", "--hidden is 8 now but 16"},
                                     {"--no-shuffle", "--no-shuffle is given now but not given"},
                                     {"--train other.ts", "the data .* is not that in the checkpoint"},
                                     {"--steps 6", "already at step 7"},
                                     {"--overwrite", "give one"}}) {
    expect_one_message(run(lstm(std::string("--out run --resume ") + flags)), 2, cause);
  }
  EXPECT_TRUE(bytes("run/checkpoint.safetensors") == checkpoint);

  fs::copy(path("train.ts"), path("moved.ts"));
  std::string moved = lstm("--out run --resume --steps 8 --lr=1e-2 --seed 0");
  moved.replace(moved.find("train.ts"), std::string_view("train").size(), "moved");
  EXPECT_EQ(run_for_json(moved)["resumed_from"], 7);
}

TEST_F(RunsFolder, ADamagedCheckpointIsRefusedForResumingAndForInit) {
  run_without_finishing(lstm("--steps 7"));
  std::string damaged = bytes("run/checkpoint.safetensors");
  damaged[damaged.size() - 100] ^= 1;
  folder_.write("run/checkpoint.safetensors", damaged);
  expect_one_message(run(lstm("--out run --resume"), 2), 2, "is damaged: its checksum does not match");
  expect_one_message(run(lstm("--init run/checkpoint.safetensors")), 2, "is damaged");
}

TEST_F(RunsFolder, InitTakesARunsFolderOrItsCheckpoint) {
  const nlohmann::json trained = run_for_json(lstm("--steps 7 --out run"));
  EXPECT_THAT(trained["notes"].dump(), HasSubstr("ends before its warm-up does"));
  for (const std::string from : {"run", "run/checkpoint.safetensors"})
    EXPECT_EQ(run_for_json(lstm("--steps 0 --init " + from))["validation"], trained["validation"]);
}

// The fixture is never made again. It also holds the fingerprint of its data, which therefore must not change.
TEST_F(RunsFolder, ACheckpointOfFormat1ResumesAsItDid) {
  fs::create_directory(path("run"));
  fs::copy(fixture("checkpoint-1/checkpoint.safetensors"), path("run"));
  const nlohmann::json summary = run_for_json(fmt::format(
      "train_lstm --device cpu --train '{0}' --valid '{0}' --hidden 2 --layers 1 --batch 4 --lr 0.05 --warmup 2 "
      "--schedule cosine --patience 9 --out run --resume",
      fixture("pytorch/classify.ts").string()));
  EXPECT_EQ(summary["resumed_from"], 5);
  EXPECT_EQ(summary["steps"], 12);
  EXPECT_NEAR(summary["final_loss"], 1.1030605, 1e-5);
}

// With SGD the rate scales the update, so a schedule that was only logged would show.
TEST_F(RunsFolder, EveryStepperAppliesTheScheduleThatItLogs) {
  const std::string mlp = "train_mlp --device cpu --hidden 4 --batch 4 ";
  run_for_json(mlp + "--steps 1 --lr 0.025 --out quarter");
  run_for_json(mlp + "--steps 1 --lr 0.1 --warmup 4 --out warming");
  EXPECT_TRUE(bytes("quarter/model.safetensors") == bytes("warming/model.safetensors"));

  for (const char* variant : {"launch", "graph", "fused"}) {
    run_for_json(
        fmt::format("{0}--steps 40 --lr 0.1 --warmup 4 --schedule cosine --mlp-kernel {1} --out {1}", mlp, variant));
    EXPECT_THAT(metric(variant, "loss"), ::testing::Pointwise(::testing::DoubleNear(1e-5), metric("launch", "loss")));
  }
  EXPECT_FLOAT_EQ(metric("fused", "lr").at(0), 0.025);
  EXPECT_FLOAT_EQ(metric("fused", "lr").at(4 + 18), 0.05);
}

}  // namespace
}  // namespace lockstep::testing
