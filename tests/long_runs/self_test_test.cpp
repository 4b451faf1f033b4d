#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "engine/io/files.hpp"
#include "tests/long_runs/job.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SelfTestProgram : public ProgramTest {
 protected:
  // Returns the `env` command under which each job's mpirun first goes through these cases of a shell's `case`.
  std::string spoil(const std::string& cases) const {
    folder_.write("launcher.sh", fmt::format("case \"$*\" in\n{}\nesac\nexec {} \"$@\"\n", cases, mpirun_command()));
    return "env LOCKSTEP_MPIRUN='sh launcher.sh'";
  }

  nlohmann::json results() const {
    return nlohmann::json::parse(read_file(folder_.path() / "lockstep-self-test.json"));
  }

  static std::vector<std::string> outcomes(const nlohmann::json& results) {
    std::vector<std::string> lines;
    for (const nlohmann::json& trial : results["trials"]) {
      lines.push_back(fmt::format("{} {} {}", trial.value("transport", ""), trial.value("exchange", ""),
                                  trial.value("status", "")));
    }
    return lines;
  }
};

TEST_F(SelfTestProgram, TriesEveryTransportAndExchangeAndKeepsNoSecret) {
  create_directory(folder_.path() / "scratch");
  const Outcome outcome = shell("env TMPDIR=\"$PWD/scratch\" NCCL_TOKEN=hush SLURM_JWT=hush " +
                                program("lockstep doctor --self-test --device cpu --json"));
  ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  const nlohmann::json file = results();
  EXPECT_EQ(nlohmann::json::parse(outcome.out), file);
  EXPECT_THAT(outcomes(file), ElementsAre("host allreduce passed", "host sharded passed", "host powersgd passed",
                                          "mpi allreduce passed", "mpi sharded passed", "mpi powersgd passed"));
  EXPECT_EQ(file["ranks_on"], "the CPU");
  EXPECT_EQ(file["doctor"]["ranks"].size(), 2U);
  EXPECT_NE(file["references"]["powersgd"]["losses"], file["references"]["allreduce"]["losses"]);
  for (const nlohmann::json& trial : file["trials"]) {
    EXPECT_EQ(trial["run"]["summary"]["comm"], trial["transport"]);
    EXPECT_EQ(trial["run"]["summary"]["exchange"], trial["exchange"]);
    EXPECT_GT(trial["forecast_step_ms"], 0);
    const std::string link = file["doctor"]["transports"][trial["transport"] == "mpi" ? 0 : 1]["link"];
    EXPECT_THAT(trial["rehearsal"].value("command", ""), HasSubstr("--link " + link));
  }
  EXPECT_THAT(outcome.out, ::testing::Not(HasSubstr("hush")));
  for (const auto& entry : std::filesystem::directory_iterator(folder_.path() / "scratch"))
    EXPECT_THAT(entry.path().filename().string(), ::testing::Not(HasSubstr("lockstep")));
}

TEST_F(SelfTestProgram, SurvivesJobsThatFailHangOrGoWrong) {
  const std::string spoilt = spoil(R"(*"doctor --device cpu --json"*) echo "no report today" >&2; exit 9 ;;
*"host --exchange sharded"*) exec sleep 300 ;;
*"mpi --exchange allreduce"*) echo "the cable is loose" >&2; kill -SEGV $$ ;;
*"mpi --exchange sharded"*) set -- "$@" --lr 0.0099 ;;)");
  const Outcome outcome = shell(spoilt + " " + program("lockstep doctor --self-test --device cpu --timeout 30"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcomes(results()), ElementsAre("host allreduce passed", "host sharded hung", "host powersgd not run",
                                               "mpi allreduce failed", "mpi sharded differs", "mpi powersgd passed"));
  EXPECT_GT(results()["trials"][0]["forecast_step_ms"], 0);
  EXPECT_EQ(results()["doctor"]["ranks"].size(), 1U);
  for (const char* words : {"gave no report", "the cable is loose", "4 trials did not pass", "lockstep-self-test.json"})
    EXPECT_THAT(outcome.out, HasSubstr(words));
}

TEST_F(SelfTestProgram, KeepsWhatItHasWhenItIsStopped) {
  Job job(folder_, "lockstep doctor --self-test --device cpu --comm mpi", 0,
          spoil(R"(*sharded*) echo $$ >stuck.part; mv stuck.part stuck; exec sleep 300 ;;)"));
  job.wait_until([&] { return exists(folder_.path() / "stuck"); });
  job.signal_job(SIGINT);
  EXPECT_EQ(job.wait_for_end(), 1);
  EXPECT_THAT(outcomes(results()), ElementsAre("mpi allreduce passed", "mpi sharded not run"));
  EXPECT_EQ(results()["finished"], false);
  EXPECT_NE(kill(std::stoi(read_file(folder_.path() / "stuck")), 0), 0);
}

TEST_F(SelfTestProgram, RefusesAtOnceWhatCannotWork) {
  for (const auto& [flags, ranks, cause] : {std::tuple{"--self-test", 2, "run it without mpirun"},
                                            {"--self-test --device cpu --comm nccl", 0, "--comm nccl needs GPUs"},
                                            {"--self-test --device cpu --out no/such.json", 0, "no/such.json"},
                                            {"--self-test --device cpu --out .", 0, "not a regular file"},
                                            {"--out results.json", 0, "--out needs --self-test"}}) {
    const Outcome outcome = run(std::string("lockstep doctor ") + flags, ranks);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

using GpuSelfTestProgram = SelfTestProgram;

TEST_F(GpuSelfTestProgram, Passes) {
  if (count_gpus().count == 0) GTEST_SKIP() << "no GPU";
  const Outcome outcome = run("lockstep doctor --self-test");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_EQ(results()["trials"].size(), 12U);
}

}  // namespace
}  // namespace lockstep::testing
