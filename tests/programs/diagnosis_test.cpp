// The diagnosis as users meet it. Faults are so large that a busy machine cannot change which comes first;
// scripts/check_diagnosis.py measures how close the figures are.
#include <gmock/gmock.h>

#include <chrono>
#include <filesystem>
#include <set>
#include <sstream>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

constexpr const char* kJob =
    "train_lstm --device cpu --threads 1 --inputs 8 --outputs 8 --hidden 16 --layers 2 --batch 8 --steps 8 ";

double sum_of(const json& items, const char* field = nullptr) {
  double sum = 0;
  for (const json& item : items) sum += (field != nullptr ? item.at(field) : item).get<double>();
  return sum;
}

class Diagnosing : public ProgramTest {
 protected:
  json train(const std::string& flags, int ranks = 0) const { return run_for_json(kJob + flags, ranks); }
  json read_json(const std::string& name) const { return json::parse(read_file(folder_.path() / name)); }
  void expect_refused(const std::string& command, const std::string& cause) const {
    const Outcome outcome = run("lockstep " + command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << command;
  }
};

TEST_F(Diagnosing, ALateRankIsBlamedAndTheOthersWaitIsNotTheLinks) {
  const json summary = train("--slow-rank 1:100 --out late", 2);
  EXPECT_EQ(summary["findings"][0]["cause"], "straggler");
  EXPECT_EQ(summary["findings"][0]["rank"], 1);
  const json& waiting = summary["account"][0];
  EXPECT_GT(waiting["parts"]["peer_wait"], waiting["parts"]["exchange"]);

  std::set<std::pair<int, std::string>> spans;
  const json trace = read_json("late/trace.json");
  for (const json& event : trace["traceEvents"]) spans.emplace(event["pid"], event["name"]);
  EXPECT_THAT(spans, ::testing::IsSupersetOf(std::vector<std::pair<int, std::string>>{
                         {0, "wait for a peer"}, {1, "backward lstm.l1"}, {1, "bucket 0"}}));
  EXPECT_THAT(run("lockstep explain late").out, HasSubstr("Rank 1 is slower on equal work"));
}

// A wait never ends early, so a busy machine cannot break these bounds.
TEST_F(Diagnosing, ASlowedLinkDelaysEachExchangeAndLeavesItsResult) {
  for (const std::string exchange : {"allreduce", "sharded"}) {
    const json usual = train("--steps 4 --exchange " + exchange, 2);
    const json slowed = train("--steps 4 --slow-link 0.2MB/s,10us --exchange " + exchange, 2);
    EXPECT_EQ(slowed["final_loss"], usual["final_loss"]);
    EXPECT_GE(slowed["step_ms"]["mean"], sum_of(slowed["bucket_detail"], "bytes") / 200);
    EXPECT_EQ(slowed["findings"][0]["cause"], "slow-link");
  }
}

// The account's parts are derived from its own step time, so they are compared with the file system's clock instead:
// from a file that the test writes before the run, to the model that the run saves after its last step. A busy machine
// lengthens both sides alike.
TEST_F(Diagnosing, TheAccountAddsUpToTheTimeThatReallyPassed) {
  const auto began = std::filesystem::last_write_time(folder_.write("began", ""));
  const json summary = train("--steps 40 --slow-rank 60 --slow-loader 40 --no-prefetch --checkpoint-every 0 --out run");
  const auto ended = std::filesystem::last_write_time(folder_.path() / "run/model.safetensors");
  double timed_ms = std::chrono::duration<double, std::milli>(ended - began).count();

  timed_ms -= sum_of(summary["startup"]["parts"]) - summary["startup"]["parts"]["warmup"].get<double>();
  std::istringstream lines(read_file(folder_.path() / "run/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    if (const json step = json::parse(line); step["step"] <= summary["warmup_steps"])
      timed_ms -= step["ms"].get<double>();
  }
  const double accounted_ms = sum_of(summary["account"][0]["parts"]) * summary["timed_steps"].get<double>();
  EXPECT_NEAR(accounted_ms, timed_ms, 0.1 * timed_ms);
}

// Here too the file system's clock is the outside one, and it stops at the summary.
TEST_F(Diagnosing, TheWholeRunAddsUpToTheTimeThatReallyPassedAndEachDelayIsInItsPart) {
  for (const int ranks : {0, 2}) {
    const auto began = std::filesystem::last_write_time(folder_.write("began", std::to_string(ranks)));
    const json summary =
        train("--steps 10 --slow-start 2 --slow-loader 100 --no-prefetch --overwrite --out run", ranks);
    const auto ended = std::filesystem::last_write_time(folder_.path() / "run/summary.json");
    const double outside_ms = std::chrono::duration<double, std::milli>(ended - began).count();

    const json& parts = summary["whole_run"]["parts"];
    EXPECT_NEAR(sum_of(parts), outside_ms, 0.05 * outside_ms);
    EXPECT_NEAR(sum_of(parts), summary["whole_run"]["total_ms"], 0.01);
    EXPECT_GE(parts["connect"], 2000);
    EXPECT_GE(parts["steps"].get<double>() + parts["warmup"].get<double>(), 1000);
    EXPECT_EQ(parts["launcher"] > 0, ranks > 0);
    EXPECT_EQ(parts["validation"], 0);
  }
  EXPECT_THAT(run("lockstep explain run").out, ::testing::ContainsRegex("\nstart-up .* connecting[ \n]+ranks"));
  EXPECT_THAT(read_file(folder_.path() / "run/report.html"), HasSubstr("<h2>The whole run</h2>"));
}

TEST_F(Diagnosing, WhatAShellRanBeforeTheTrainerIsNoPartOfTheRun) {
  folder_.write("job.sh", "sleep 2; exec " + program("train_mlp --device cpu --steps 2 --json"));
  EXPECT_LT(json::parse(shell("sh job.sh").out)["whole_run"]["parts"]["program"], 2000);
}

TEST_F(Diagnosing, OneRanksLoaderIsBlamedAndVerifyRunsTheAdvice) {
  const json finding = train("--slow-loader 1:100 --no-prefetch --out slow", 2)["findings"][0];
  EXPECT_EQ(finding["cause"], "input-bound");
  EXPECT_EQ(finding["rank"], 1);
  const std::string stored = read_file(folder_.path() / "slow/summary.json");
  const json check = run_for_json("lockstep explain slow --verify --steps 4 --out tried")["verification"]["checks"][0];
  EXPECT_THAT(check["command"].get<std::string>(), ::testing::ContainsRegex("^mpirun -np 2 .*--steps 4 --prefetch$"));
  EXPECT_EQ(check["predicted_step_ms"], finding["predicted_step_ms"]);
  EXPECT_EQ(check["measured_step_ms"], read_json("tried/1/summary.json")["step_ms"]["mean"]);
  EXPECT_EQ(read_file(folder_.path() / "slow/summary.json"), stored);
}

// The delay is the same at any batch, and far longer than the rest of the step.
TEST_F(Diagnosing, VerifyShowsALongerStepThatDoesMoreWorkAsAGain) {
  json summary = train("--lengths full --max-length 2 --slow-rank 100 --out run");
  summary["findings"][0].update({{"flags", {"--batch", "32"}}, {"predicted_step_ms", 120}});
  folder_.write("run/summary.json", summary.dump());
  const json verification = run_for_json("lockstep explain run --verify --steps 4")["verification"];
  const json& check = verification["checks"][0];
  EXPECT_NEAR(check["predicted_gain_ms"], verification["step_ms"].get<double>() - 120.0 / 4, 1e-9);
  EXPECT_NEAR(check["measured_gain_ms"],
              verification["repeated_step_ms"].get<double>() - check["measured_step_ms"].get<double>() / 4, 1e-9);
}

TEST_F(Diagnosing, ARunKnowsHowManySamplesItsDataHas) {
  folder_.write("nine.ts", sorted_ts_text(9));
  for (const std::string batch : {"3", "4", "64"})
    EXPECT_EQ(
        run_for_json("train_lstm --device cpu --train nine.ts --hidden 4 --steps 2 --batch " + batch)["data_samples"],
        9);
}

TEST_F(Diagnosing, CompareAddsUpAndNoticesUnequalWork) {
  train("--out one");
  EXPECT_EQ(train("--no-shard --out two", 2)["repeated_share"], 0.5);
  const json comparison = run_for_json("lockstep compare two one");
  EXPECT_EQ(comparison["baseline"]["name"], "one");
  EXPECT_NEAR(comparison["ideal_ms"], comparison["baseline"]["step_ms"].get<double>() / 2, 1e-9);
  EXPECT_NEAR(comparison["ideal_ms"].get<double>() + sum_of(comparison["losses"], "ms"), comparison["measured_ms"],
              1e-9);
  EXPECT_EQ(comparison["equal_work"], false);
  EXPECT_THAT(comparison["notes"].dump(), HasSubstr("the same samples"));
  train("--profile off --out blind");
  EXPECT_EQ(run_for_json("lockstep compare one blind")["losses"].size(), 1);
}

// The rounds of a replay differ in size here, and the smallest must not stand for all.
TEST_F(Diagnosing, AShortLastBatchDoesNotHideDuplicatedWork) {
  const json summary = run_for_json(
      "train_conv --device cpu --threads 1 --size 32 --images 9 --batch 8 --no-shard --steps 30 --rehearse 8 --link "
      "free");
  EXPECT_THAT(summary["findings"].dump(), HasSubstr("duplicated-work"));
}

TEST_F(Diagnosing, CompareExplainsOneJobOnTwoMachines) {
  json summary = train("--out old");
  summary["device"] = "cuda";
  json& rank = summary["account"][0];
  const auto store = [&](const char* name, double ghz, double launch_ms) {
    for (json& part : rank["parts"]) part = 0.1;
    rank["parts"]["launch"] = launch_ms;
    rank["step_ms"] = 0.9 + launch_ms;
    rank["machine"]["host_ghz"] = ghz;
    folder_.write(name, summary.dump());
  };
  store("fast.json", 3.6, 1.1);
  store("slow.json", 0.8, 7.1);
  const json comparison = run_for_json("lockstep compare fast.json slow.json");
  EXPECT_THAT(comparison["verdict"].get<std::string>(), HasSubstr("slow.json takes 4.00x as long as fast.json"));
  EXPECT_EQ(comparison["losses"][0]["cause"], "launch");
  EXPECT_THAT(comparison["losses"][0]["explanation"].get<std::string>(), HasSubstr("0.80 GHz, against 3.60"));
}

TEST_F(Diagnosing, ARehearsalWaitsForItsLinkAndSavesNoModel) {
  const json summary = train("--rehearse 4 --link 0.5MB/s,1ms --out played");
  EXPECT_EQ(summary["rehearsed"], true);
  EXPECT_EQ(summary["ranks"], 4);
  EXPECT_EQ(summary["account"][0]["work"]["samples"], 2);
  EXPECT_GE(summary["step_ms"]["median"], 6 * (1 + 4 * summary["parameters"].get<double>() / (4 * 500)));
  EXPECT_EQ(summary["findings"][0]["cause"], "slow-link");
  EXPECT_THAT(summary["verdict"].get<std::string>(), ::testing::StartsWith("Modelled"));
  for (const char* name : {"model.safetensors", "checkpoint.safetensors"})
    EXPECT_FALSE(std::filesystem::exists(folder_.path() / "played" / name));
}

TEST_F(Diagnosing, ScaleHoldsTheLengthsAndStopsAtASampleARank) {
  const json scale =
      run_for_json(std::string("lockstep scale ") + kJob + "--max-length 30 --ranks 2,4096 --batches 2 --out sweep");
  EXPECT_THAT(scale["command"].get<std::string>(), HasSubstr("--lengths mixed"));
  const json& strong = scale["series"][0]["points"];
  const json& weak = scale["series"][1]["points"];
  ASSERT_EQ(strong.size(), 2);
  ASSERT_EQ(weak.size(), 3);
  EXPECT_EQ(strong[1]["batch"], 2);
  EXPECT_EQ(weak[2]["batch"], 8192);
  EXPECT_EQ(weak[2]["modelled"], true) << "no machine has that many cores";
  EXPECT_THAT(read_file(folder_.path() / "sweep/report.html"), HasSubstr("weak, batch 2 a rank"));
}

TEST_F(Diagnosing, ASweepStopsWhereTheDataRunsOut) {
  folder_.write("nine.ts", sorted_ts_text(9));
  const json scale = run_for_json(
      "lockstep scale --device cpu --train nine.ts --hidden 4 --batch 32 --steps 4 --ranks 4096 --slow-rank 1:5");
  for (const json& series : scale["series"]) EXPECT_EQ(series["points"].size(), 1);
  EXPECT_THAT(scale["notes"].dump(),
              ::testing::AllOf(HasSubstr("too few samples"), HasSubstr("--slow-rank is left out")));
}

TEST_F(Diagnosing, AForecastCoversTheNamedLinksFromAStoredRun) {
  train("--lengths full --max-length 4 --batch 2 --out one");
  const json forecast = run_for_json("lockstep forecast one --steps 4");
  EXPECT_EQ(forecast["modelled"], true);
  std::map<std::string, json> links;
  for (const json& link : forecast["links"]) links[link["name"]] = link;
  EXPECT_EQ(links["nvlink4"]["strong"].size(), 1);
  EXPECT_EQ(links["nvlink4"]["weak"].back()["ranks"], 1024);
  EXPECT_EQ(links["nvlink4"]["weak"].back()["link"], "24.4GB/s,3.96us") << "that many ranks span nodes";
  EXPECT_GT(links["eth1"]["two_ranks"]["step_ms"], links["pcie3x4"]["two_ranks"]["step_ms"]);
  EXPECT_EQ(links["eth1"]["two_ranks"]["exchanges"].size(), 4) << "these matrices are too small for PowerSGD";
}

TEST_F(Diagnosing, ReadsARunOfFormat1) {
  const std::string old = "'" + fixture("format-1").string() + "'";
  EXPECT_THAT(run("lockstep explain " + old).out, HasSubstr("0.145"));
  EXPECT_EQ(run_for_json("lockstep compare " + old + " " + old)["speedup"], 1);
}

TEST_F(Diagnosing, RefusesWhatIsNoRunAndNamesTheCause) {
  json summary = train("--slow-loader 50 --no-prefetch --steps 2 --out one");
  folder_.write("cut.json", summary.dump().substr(0, 200));
  summary["program"] = "/bin/sh";
  folder_.write("foreign.json", summary.dump());
  summary["format"] = 99;
  folder_.write("later.json", summary.dump());
  expect_refused("explain nowhere", "there is no run at nowhere");
  expect_refused("explain .", "has no summary.json");
  expect_refused("explain cut.json", "damaged");
  expect_refused("explain later.json", "format 99");
  expect_refused("explain foreign.json --verify", "--program");
  expect_refused("compare one", "compare RUN RUN");
  expect_refused("report one --out one/summary.json", "no .html file");
  expect_refused("scale --out one", "not empty");
  expect_refused("scale --hiden 3", "unknown argument --hiden");
  expect_refused("forecast --link usb", "is not a link");
}

class GpuDiagnosis : public ProgramTest {
 protected:
  void SetUp() override {
    if (count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
  }
};

TEST_F(GpuDiagnosis, IdleTimeBetweenKernelsIsLaunchAndTheFusedKernelIsAdvised) {
  const json summary = run_for_json("train_mlp --mlp-kernel launch --slow-host 4 --steps 500");
  EXPECT_FALSE(summary["account"][0]["kernels"].empty());
  EXPECT_EQ(summary["findings"][0]["cause"], "launch-bound");
  EXPECT_EQ(summary["findings"][0]["flags"], json({"--mlp-kernel", "auto"}));
}

}  // namespace
}  // namespace lockstep::testing
