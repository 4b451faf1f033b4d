#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/un.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "engine/io/files.hpp"
#include "tests/long_runs/job.hpp"
#include "tests/support/mock_mps.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Split : public ProgramTest {
 protected:
  Outcome split(const std::string& arguments, const std::string& variables = "") const {
    return shell(fmt::format("{} ASAN_OPTIONS=detect_leaks=0 {} '{}'/lockstep split {}", mock_, variables,
                             programs_folder().string(), arguments));
  }

  std::string file(const std::string& name) const { return read_file(folder_.path() / name); }
  bool has(const std::string& name) const { return exists(folder_.path() / name); }

  std::string daemon_variable(const std::string& name) const {
    std::ifstream lines(folder_.path() / "daemon.env");
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(name + "=")) return line.substr(name.size() + 1);
    }
    return "unset";
  }

  std::filesystem::path daemon_folder() const {
    return std::filesystem::path(daemon_variable("CUDA_MPS_PIPE_DIRECTORY")).parent_path();
  }

  void expect_nothing_left() const {
    ASSERT_TRUE(daemon_folder().is_absolute());
    EXPECT_FALSE(exists(daemon_folder()));
    for (const char* name : {"daemon.pid", "server.pid"}) EXPECT_NE(kill(std::stoi(file(name)), 0), 0) << name;
    EXPECT_THAT(file("commands"), ::testing::EndsWith("quit\n"));
  }

  // It notes the signal, and whether the daemon was still there, and then ends with status 7.
  std::string command_that_waits() const {
    folder_.write("wait.sh", R"(for signal in INT TERM HUP USR1; do
  trap "ls \$CUDA_MPS_PIPE_DIRECTORY >got-$signal; exit 7" $signal
done
: >waiting
while sleep 0.05; do :; done)");
    return "lockstep split --ranks 1 -- sh wait.sh";
  }

  std::string mock_ = install_mock_mps(folder_);
};

TEST_F(Split, GivesEachRankItsShareOfOneGpuAndEveryCore) {
  folder_.write("rank.sh",
                "echo $OMPI_COMM_WORLD_SIZE $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE $CUDA_VISIBLE_DEVICES "
                "$(ls $CUDA_MPS_PIPE_DIRECTORY) $(stat -c %a $CUDA_MPS_PIPE_DIRECTORY/..) $(nproc)");
  const std::string cores = shell("nproc").out;
  const Outcome outcome = split("--parts 2 -- sh rank.sh", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=10");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, fmt::format("2 50 GPU-first control 700 {0}2 50 GPU-first control 700 {0}", cores));
  EXPECT_EQ(daemon_variable("CUDA_VISIBLE_DEVICES"), "GPU-first");
  EXPECT_EQ(daemon_variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"), "unset");
  expect_nothing_left();
}

TEST_F(Split, RunsOneRankWithoutMpirunAndEndsWithItsStatus) {
  const Outcome outcome =
      split("--parts 3 --ranks 1 -- sh -c 'echo $OMPI_COMM_WORLD_SIZE $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE; exit 42'");
  EXPECT_EQ(outcome.status, 42);
  EXPECT_EQ(outcome.out, "33.33\n");
  EXPECT_EQ(outcome.err, "");
  expect_nothing_left();
}

TEST_F(Split, LeavesATrainersJsonAlone) {
  const Outcome outcome = split("-- train_mlp --device cpu --steps 2 --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["ranks"], 2);
  EXPECT_EQ(split("-- train_mlp --no-such-flag").status, 2);
}

TEST_F(Split, PassesOnSignalsAndStopsTheDaemonAfterTheJob) {
  for (const auto& [signal, name] : {std::pair(SIGINT, "INT"), {SIGTERM, "TERM"}, {SIGHUP, "HUP"}, {SIGUSR1, "USR1"}}) {
    for (const char* old : {"waiting", "server.pid"}) remove(folder_.path() / old);
    Job job(folder_, command_that_waits(), 0, mock_);
    job.wait_until([&] { return has("waiting"); });
    job.signal_job(signal);
    EXPECT_EQ(job.wait_for_end(), 7) << name;
    EXPECT_EQ(file(std::string("got-") + name), "control\n");
    expect_nothing_left();
  }
}

TEST_F(Split, LeavesNothingEvenWhenItIsKilled) {
  Job job(folder_, command_that_waits(), 0, mock_);
  job.wait_until([&] { return has("waiting"); });
  job.signal_job(SIGKILL);
  EXPECT_EQ(job.wait_for_end(), 128 + SIGKILL);
  for (int tries = 0; tries < 6000 && (exists(daemon_folder()) || !has("got-TERM")); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(has("got-TERM"));
  expect_nothing_left();
}

TEST_F(Split, EndsAServerThatOutlivesItsDaemon) {
  EXPECT_EQ(split("--ranks 1 -- true", "MOCK_MPS=orphans").status, 0);
  expect_nothing_left();
}

TEST_F(Split, KeepsSocketPathsShortUnderALongTmpdir) {
  const std::filesystem::path long_folder = folder_.path() / std::string(100, 'x');
  create_directory(long_folder);
  EXPECT_EQ(split("--ranks 1 -- true", "TMPDIR=" + long_folder.string()).status, 0);
  EXPECT_LT((daemon_variable("CUDA_MPS_PIPE_DIRECTORY") + "/control_privileged").size(), sizeof(sockaddr_un::sun_path));
  expect_nothing_left();
}

TEST_F(Split, SaysWhatMpsSaid) {
  const Outcome refused = split("--ranks 1 -- touch ran", "MOCK_MPS=refuses");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("the MPS daemon did not start: it ended with status 3:\nno room for a daemon"));
  EXPECT_FALSE(has("ran"));
  EXPECT_FALSE(exists(daemon_folder()));

  folder_.write("log", "Startup\nFailed to start : the GPU is busy\n");
  const Outcome logged = split("--ranks 1 -- sh -c 'cp log $CUDA_MPS_LOG_DIRECTORY/server.log'");
  EXPECT_THAT(logged.err, HasSubstr("Failed to start : the GPU is busy"));
  EXPECT_THAT(logged.err, Not(HasSubstr("Startup")));
}

TEST_F(Split, RefusesBeforeItStartsAnything) {
  const auto expect_refusal = [&](const std::string& arguments, const std::string& variables, const char* cause) {
    const Outcome outcome = split(arguments, variables);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  };
  expect_refusal("--parts 2", "", "give a command after --");
  expect_refusal("--parts 0 -- true", "", "--parts must be a whole number from 1 to 16");
  expect_refusal("--parts 2 --ranks 3 -- true", "", "--ranks 3 needs --parts 3 or more");
  expect_refusal("-- no-such-trainer", "", "there is no program no-such-trainer");
  expect_refusal("-- true", "CUDA_VISIBLE_DEVICES=", "there is no GPU to split");
  expect_refusal("-- true", "OMPI_COMM_WORLD_SIZE=2", "run it without mpirun");
  expect_refusal("-- /bin/true", "PATH=/nowhere", "needs nvidia-cuda-mps-control");
  EXPECT_FALSE(has("daemon.pid"));
}

using GpuSplit = ProgramTest;

TEST_F(GpuSplit, TrainsOnTwoParts) {
  if (count_gpus().count == 0 || shell("which nvidia-cuda-mps-control").status != 0) GTEST_SKIP() << "no GPU or no MPS";
  const nlohmann::json summary = run_for_json("lockstep split --parts 2 -- train_mlp --device cuda --steps 20");
  EXPECT_EQ(summary["ranks"], 2);
  EXPECT_EQ(summary["device"], "cuda");
}

}  // namespace
}  // namespace lockstep::testing
