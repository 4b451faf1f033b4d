// Lost ranks, mismatched ranks, numbers that overflow, full disks and full GPUs.
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <thread>

#include "kernels/runtime/clock.hpp"
#include "tests/long_runs/long_run.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

constexpr int kTimeoutSeconds = 4;

class LostRank : public LongRunOn {
 protected:
  static std::string endless() {
    return fmt::format(
        "train_lstm --inputs 4 --outputs 3 --hidden 16 --layers 2 --batch 6 --threads 1 --out run "
        "--timeout {} {}{}",
        kTimeoutSeconds, GetParam(), kForEver);
  }

  void expect_to_be_named(int rank, int ranks, int signal) {
    Job job(folder_, endless(), ranks);
    job.wait_until([&] { return has_taken_a_step(); });
    job.signal_rank(rank, signal);
    const Clock::time_point lost = Clock::now();
    const int status = job.wait_for_end();
    RecordProperty("seconds_to_end", fmt::format("{:.1f}", ms_between(lost, Clock::now()) / 1000));
    expect_one_message({status, "", job.errors()}, signal == SIGKILL ? 128 + SIGKILL : 1,
                       fmt::format(": rank {} stopped answering at step [1-9][0-9]*, bucket 0 of 1", rank));
  }
};

TEST_P(LostRank, OneThatIsKilledIsNamed) { expect_to_be_named(1, 2, SIGKILL); }
TEST_P(LostRank, OneThatIsStoppedIsNamed) { expect_to_be_named(1, 2, SIGSTOP); }
TEST_P(LostRank, SoIsTheFirstOfThreeWhichWouldHavePrinted) { expect_to_be_named(0, 3, SIGSTOP); }

TEST_P(LostRank, OneThatIsAliveButStuckIsNamed) {
  expect_one_message(run(endless() + " --slow-loader 1:3600000", 2), 1,
                     "rank 1 kept the others waiting for 4 s at step 1, bucket 0 of 1");
}

TEST_P(LostRank, NoneIsLostWhenTheWholeJobIsSuspended) {
  Job job(folder_, endless(), 2);
  job.wait_until([&] { return has_taken_a_step(); });
  for (const int rank : {0, 1}) job.signal_rank(rank, SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(kTimeoutSeconds + 1));
  for (const int rank : {0, 1}) job.signal_rank(rank, SIGCONT);
  job.signal_rank(0, SIGUSR1);
  EXPECT_EQ(job.wait_for_end(), 0) << job.errors();
}

INSTANTIATE_TEST_SUITE_P(Cpu, LostRank,
                         ::testing::Values("--device cpu --comm mpi", "--device cpu --exchange sharded --comm host"),
                         LongRunOn::last_word);
INSTANTIATE_TEST_SUITE_P(Gpu, LostRank,
                         ::testing::Values("--device cuda --comm mpi", "--device cuda --comm nccl",
                                           "--device cuda --comm ipc", "--device cuda --exchange sharded --comm host"),
                         LongRunOn::last_word);

class BadStep : public LongRunOn {};

TEST_P(BadStep, ALossThatOverflowsOnOneRankNamesItsSampleAndTheCheckpointStands) {
  std::string text = "@targetLabel true\n@data\n";
  for (int sequence = 1; sequence <= 24; ++sequence) text += sequence == 14 ? "1,2:1e30\n" : "1,2:0.5\n";
  folder_.write("spike.ts", text);
  const std::string command =
      "train_lstm --train spike.ts --hidden 8 --batch 4 --no-shuffle --no-normalize --checkpoint-every 2 --out run ";
  expect_one_message(run(command + GetParam(), 2), 1,
                     "the loss at step 4 is not finite.* It comes from sequence 14 .spike.ts:16.,.* The checkpoint of "
                     "step 2 stands");
  EXPECT_EQ(checkpoint_step(), 2);
  EXPECT_EQ(metric("run", "step").size(), 3U);
}

// Cross-entropy grows only as fast as the input, so it stays finite where the square of the gradient does not.
TEST_P(BadStep, SoDoesAGradientWhoseLossIsFinite) {
  std::string text = "@classLabel true a b\n@data\n";
  for (int row = 1; row <= 24; ++row) text += fmt::format("{}:{}\n", row == 13 || row == 14 ? 1e25 : 1, "ab"[row % 2]);
  folder_.write("spike.ts", text);
  const std::string command =
      "train_mlp --train spike.ts --hidden 8 --batch 4 --no-shuffle --no-normalize --checkpoint-every 2 --overwrite "
      "--out run " +
      GetParam();
  for (const auto& [flags, ranks] : {std::pair{" --mlp-kernel fused", 0},
                                     {" --optimizer sgd --clip 1", 2},
                                     {" --exchange sharded", 3},
                                     {" --exchange powersgd", 2}}) {
    expect_one_message(run(command + flags, ranks), 1,
                       "gradient at step 4 is not finite.* sequence 1[34],.* step 2 stands");
    EXPECT_EQ(checkpoint_step(), 2);
  }
}

TEST_P(BadStep, OutOfMemoryItSaysWhatHoldsItAndAFlagThatFits) {
  const std::string command =
      "train_lstm --inputs 8 --outputs 8 --hidden 16 --layers 2 --lengths full --max-length 64 --batch 128 --steps 1 "
      "--memory-limit 6 " +
      GetParam();
  const Outcome outcome = run(command, 2);
  expect_one_message(outcome, 1,
                     "out of [a-z]+ memory .* by weights, .* by gradients, .* by the optimizer and .* by batches and "
                     "activations. --accumulate [0-9]+ fitted");
  const std::size_t advice = outcome.err.find("--accumulate");
  ASSERT_NE(advice, std::string::npos);
  run_for_json(command + " " + outcome.err.substr(advice, outcome.err.find(" fitted") - advice), 2);
}

INSTANTIATE_TEST_SUITE_P(Cpu, BadStep, ::testing::Values("--device cpu"), LongRunOn::last_word);
INSTANTIATE_TEST_SUITE_P(Gpu, BadStep, ::testing::Values("--device cuda --comm nccl"), LongRunOn::last_word);

class Failure : public LongRun {
 protected:
  static std::string lstm(const std::string& flags) { return kLstmOnFiles + ("--device cpu " + flags); }

  void expect_to_resume_from_step_7() const {
    EXPECT_EQ(run_for_json(lstm("--steps 20 --out run --resume"))["resumed_from"], 7);
    run_for_json(lstm("--steps 20 --out unbroken"));
    expect_same_bits("run", "unbroken");
  }
};

TEST_F(Failure, RanksWithDifferentFlagsAreRefusedAtTheStart) {
  expect_one_message(run_by_rank(lstm("--seed $RANK"), 2), 2, "--seed is 1 on rank 1 but 0 on rank 0");
  expect_one_message(run_by_rank(lstm("$(test $RANK = 2 && echo --no-shuffle)"), 3), 2,
                     "--no-shuffle is given on rank 2 but not given on rank 0");
  EXPECT_FALSE(fs::exists(path("runs")));
}

TEST_F(Failure, ARankThatStopsBeforeMpiHasStartedIsNamed) {
  expect_one_message(run_by_rank(lstm("--timeout 1 $(test $RANK = 1 && kill -STOP $$)"), 2), 1,
                     "rank 1 stopped answering at start-up");
}

TEST_F(Failure, RanksMayHaveTheirOwnCopiesOfAFileButNotDifferentOnes) {
  std::string text = sorted_ts_text(20);
  folder_.write("copy0.ts", text);
  folder_.write("copy1.ts", text);
  EXPECT_EQ(run_by_rank(lstm("--train copy$RANK.ts --steps 1"), 2).status, 0);
  folder_.write("copy1.ts", text.replace(text.find(":a\n"), 3, ":b\n"));  // one label
  for (const char* flags : {"--train copy$RANK.ts", "--valid copy$RANK.ts"})
    expect_one_message(run_by_rank(lstm(flags), 2), 2, "different files: .* on rank 1 is not that on rank 0");
}

TEST_F(Failure, OnAFullDiskThePreviousCheckpointStands) {
  run_without_finishing(lstm("--steps 7"));
  const std::string resume = lstm("--steps 20 --checkpoint-every 5 --out run --resume ");
  expect_one_message(run_by_rank(resume + "$(prlimit --pid $$ --fsize=20000)", 1), 1,
                     "no checkpoint of step 10: cannot write run/checkpoint.safetensors.partial: File too large. The "
                     "checkpoint of step 7 stands, in run/checkpoint.safetensors");
  expect_to_resume_from_step_7();
}

TEST_F(Failure, ACheckpointThatFailsEndsTheRunBeforeTheNextAndLeavesItUnfinished) {
  run_without_finishing(lstm("--steps 7"));
  for (const auto& [flags, step] : {std::pair{"--steps 9", 9}, {"--steps 200 --checkpoint-every 100", 100}}) {
    fs::create_directories(path("run/checkpoint.safetensors.partial/in the way"));
    expect_one_message(run(lstm(std::string(flags) + " --out run --resume")), 1,
                       fmt::format("no checkpoint of step {}: .* step 7 stands", step));
    EXPECT_LT(metric("run", "step").size(), 200U);
    for (const char* name : {"run/summary.json", "run/model.safetensors"}) EXPECT_FALSE(fs::exists(path(name)));
  }
}

TEST_F(Failure, LinksInTheFolderAreNotWrittenThrough) {
  run_without_finishing(lstm("--steps 7"));
  fs::remove(path("run/metrics.jsonl"));
  for (const char* name : {"run/metrics.jsonl", "run/checkpoint.safetensors.partial"})
    fs::create_symlink(folder_.write("notes", "mine"), path(name));
  expect_one_message(run(lstm("--steps 9 --out run --resume"), 2), 1,
                     "no checkpoint of step 9: will not write through the link run/checkpoint.safetensors.partial");
  EXPECT_TRUE(bytes("notes") == "mine");
}

// A pipe in the place of the new file holds the writer up halfway.
class SlowDisk : public Failure {
 protected:
  void SetUp() override {
    run_without_finishing(lstm("--steps 7"));
    ASSERT_EQ(mkfifo(partial_.c_str(), S_IRUSR | S_IWUSR), 0);
    pipe_.reset(std::fopen(partial_.c_str(), "r+e"));
    ASSERT_TRUE(pipe_ && fcntl(fileno(pipe_.get()), F_SETFL, O_NONBLOCK) == 0);
    ASSERT_GT(fcntl(fileno(pipe_.get()), F_SETPIPE_SZ, 1), 0);
  }

  // Returns whether there were any.
  bool take_some_bytes() {
    std::array<char, 1000> some{};
    const ssize_t count = read(fileno(pipe_.get()), some.data(), some.size());
    if (count > 0) written_.append(some.data(), count);
    return count > 0;
  }

  const fs::path partial_ = path("run/checkpoint.safetensors.partial");
  Handle<std::FILE*, std::fclose> pipe_;
  std::string written_;
};

TEST_F(SlowDisk, KilledDuringACheckpointThePreviousOneStands) {
  Job job(folder_, lstm("--steps 20 --checkpoint-every 5 --out run --resume"), 0);
  job.wait_until([&] { return take_some_bytes(); });
  job.signal_job(SIGKILL);
  EXPECT_EQ(job.wait_for_end(), 128 + SIGKILL);
  fs::remove(partial_);
  folder_.write("run/checkpoint.safetensors.partial", written_);

  expect_to_resume_from_step_7();
  EXPECT_FALSE(fs::exists(partial_));
}

TEST_F(SlowDisk, TrainingGoesOnAndTheCheckpointIsStillOfItsOwnStep) {
  run_for_json(lstm("--steps 19 --out unbroken"));
  run_for_json(lstm("--steps 10 --out ten"));
  Job job(folder_, lstm("--steps 19 --checkpoint-every 10 --out run --resume"), 0);
  job.wait_until([&] { return job.output().find("step 18/") != std::string::npos; });
  job.wait_until([&] {
    while (take_some_bytes()) continue;
    return fs::exists(path("run/summary.json"));
  });
  while (take_some_bytes()) continue;
  EXPECT_EQ(job.wait_for_end(), 0) << job.errors();
  expect_same_bits("run", "unbroken");

  const Checkpoint held_up = read_checkpoint(folder_.write("held-up", written_));
  const Checkpoint ten = read_checkpoint(path("ten/checkpoint.safetensors"));
  EXPECT_EQ(held_up.position, ten.position);
  for (const auto& [name, tensor] : ten.weights) {
    EXPECT_EQ(held_up.weights.at(name).values, tensor.values) << name;
    EXPECT_EQ(held_up.mean.at(name).values, ten.mean.at(name).values) << name;
  }
}

TEST_F(SlowDisk, ASignalDuringTheLastCheckpointLosesNothing) {
  run_for_json(lstm("--steps 9 --out unbroken"));
  Job job(folder_, lstm("--steps 9 --out run --resume"), 0);
  job.wait_until([&] { return take_some_bytes(); });
  job.signal_job(SIGTERM);
  job.wait_until([&] {
    take_some_bytes();
    return fs::exists(path("run/summary.json"));
  });
  while (take_some_bytes()) continue;
  EXPECT_EQ(job.wait_for_end(), 0) << job.errors();
  EXPECT_TRUE(written_ == bytes("unbroken/checkpoint.safetensors"));
  EXPECT_TRUE(bytes("run/model.safetensors") == bytes("unbroken/model.safetensors"));
}

}  // namespace
}  // namespace lockstep::testing
