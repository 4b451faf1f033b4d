// `lockstep bench` from the outside. These check what it reports, never how fast anything is.
#include <gmock/gmock.h>

#include <set>

#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class Bench : public ProgramTest {
 protected:
  static std::string small(const std::string& flags) {
    return "lockstep bench --device cpu --batch 5 --inputs 6 --hidden 7 --outputs 8 --parameters 99 --repeats 3 " +
           flags;
  }
};

TEST_F(Bench, RunsEverythingThatItLists) {
  std::set<std::string> listed;
  const nlohmann::json listing = run_for_json("lockstep bench --list");
  for (const nlohmann::json& each : listing["benchmarks"]) listed.insert(each["name"]);

  std::set<std::string> reported;
  const nlohmann::json report = run_for_json(small("--bytes 4096"));
  for (const nlohmann::json& row : report["results"]) {
    reported.insert(row["name"]);
    if (row.contains("skipped")) continue;
    EXPECT_EQ(row["repeats"], 3);
    EXPECT_LE(row["p10_us"], row["median_us"]);
    EXPECT_LE(row["median_us"], row["p90_us"]);
    EXPECT_EQ(row.contains("error"), row.contains("share_of_ceiling")) << "every kernel is checked: " << row;
  }
  EXPECT_EQ(reported, listed);
  EXPECT_TRUE(listed.contains("allreduce"));
}

TEST_F(Bench, ASweepGivesARowAShapeAndRatesFollowFromTheTime) {
  const nlohmann::json report = run_for_json(small("lstm/stepwise --sweep hidden=3,9"));
  const nlohmann::json& rows = report["results"];
  ASSERT_EQ(rows.size(), 6U) << "forward, backward and the skipped library version, twice";
  const nlohmann::json& forward = rows[3];
  const double us = forward["median_us"];
  EXPECT_THAT(forward["shape"], HasSubstr("2 x 9 hidden"));
  EXPECT_NEAR(forward["tflops"].get<double>() * us * 1e6, 2 * 15 * 72 * (6 + 9), 1e-3);
  EXPECT_DOUBLE_EQ(forward["us_per_time_step"], us / 5);
  EXPECT_EQ(rows[5]["skipped"], "needs a GPU");
}

TEST_F(Bench, TimesEveryTransportsCollectives) {
  const std::string command = "lockstep bench collectives --device cpu --bytes 100004 --repeats 2";
  const nlohmann::json report = run_for_json(command, 3);
  std::string timed;
  for (const nlohmann::json& row : report["results"]) {
    timed += row.value("version", "") + " " + row.value("stage", "") + ", ";
    EXPECT_DOUBLE_EQ(row["bus_gb_per_s"], row["gb_per_s"].get<double>() * (row["stage"] == "allreduce" ? 4 : 2) / 3);
  }
  EXPECT_EQ(
      timed,
      "mpi allreduce, mpi reduce-scatter, mpi all-gather, host allreduce, host reduce-scatter, host all-gather, ");
  EXPECT_EQ(run_for_json(command + " --comm host", 2)["results"].size(), 3U);
}

TEST_F(Bench, AllreduceReportsAlgorithmAndBusBandwidth) {
  const nlohmann::json report = run_for_json("lockstep bench --device cpu --sweep bytes=1000,3000000 --repeats 2", 3);
  ASSERT_EQ(report["results"].size(), 6U);
  for (std::size_t index = 3; const char* version : {"mpi", "MPI_Allreduce", "ring"}) {
    const nlohmann::json& row = report["results"][index++];
    EXPECT_EQ(row["version"], version);
    EXPECT_DOUBLE_EQ(row["gb_per_s"], 3e6 / row["median_us"].get<double>() / 1e3);
    EXPECT_DOUBLE_EQ(row["bus_gb_per_s"], row["gb_per_s"].get<double>() * 4 / 3);
  }
}

TEST_F(Bench, MistakesEndWithStatus2) {
  for (const auto& [command, cause] : {std::pair{"lockstep bench nothing", "see --list"},
                                       {"lockstep bench --sweep width=3", "name of a size"},
                                       {"lockstep bench --sweep hidden=3,", "--sweep hidden must be a whole number"},
                                       {"lockstep bench --sweep hidden --sweep batch", "one size at a time"},
                                       {"lockstep bnech", "unknown command bnech"}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace lockstep::testing
