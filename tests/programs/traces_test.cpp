// explain, report, compare, forecast and record, on PyTorch's traces.
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Traces : public ProgramTest {
 protected:
  static std::string recording(const std::string& name) { return fixture("traces/" + name).string(); }

  void expect_refusal(const std::string& command, const std::string& cause) const {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
};

TEST_F(Traces, TheAccountHasTheRanksNumberAndItsIdleTimeAndOverlap) {
  for (const int ranks : {0, 2}) {
    const nlohmann::json account = run_for_json("lockstep explain " + recording("small.json"), ranks)["account"].at(0);
    EXPECT_EQ(account["rank"], 1);
    EXPECT_NEAR(account["step_ms"], 10, 1e-9);
    EXPECT_NEAR(account["parts"]["input"], 3, 1e-9);
    EXPECT_NEAR(account["parts"]["exchange"], 1.5, 1e-9);
    EXPECT_NEAR(account["idle_percent"], 100 * 25.0 / 6895, 1e-6);
    EXPECT_EQ(account["overlap_percent"], 0);
  }
}

TEST_F(Traces, AKernelsNameStaysTextInTheReport) {
  ASSERT_EQ(run("lockstep report " + recording("small.json") + " --out page.html").status, 0);
  const std::string page = read_file(folder_.path() / "page.html");
  EXPECT_THAT(page, HasSubstr("&lt;script&gt;alert(1)&lt;/script&gt;"));
  EXPECT_THAT(page, Not(HasSubstr("<script>alert")));
}

TEST_F(Traces, AForecastReplaysTheTracesGradients) {
  const nlohmann::json forecast =
      run_for_json("lockstep forecast " + recording("small.json") + " --ranks 2 --link 1GB/s,0us");
  EXPECT_NEAR(forecast["one_rank_step_ms"], 8.5, 0.05);
  EXPECT_NEAR(forecast["links"][0]["weak"][0]["step_ms"], 8.5 + 4, 0.05);
}

TEST_F(Traces, FilesThatAreNoTracesAreRefused) {
  folder_.write("empty.json", "");
  folder_.write("other.json", R"({"name": "x"})");
  folder_.write("cut.json", read_file(recording("small.json")).substr(0, 900));
  for (const char* command : {"explain", "report", "forecast", "compare cut.json"})
    expect_refusal(std::string("lockstep ") + command + " cut.json --json", "cut.json is cut off");
  expect_refusal("lockstep explain empty.json", "empty.json is empty");
  expect_refusal("lockstep explain other.json", "other.json is not a trace from torch.profiler");
  expect_refusal("lockstep explain " + recording("small.json") + " " + recording("small.json"), "different jobs");
  expect_refusal("lockstep explain --verify " + recording("small.json"), "cannot change a PyTorch script");
}

TEST_F(Traces, RecordSaysWhyItHasNothing) {
  expect_refusal("lockstep record", "give a command after --");
  expect_refusal("lockstep record -- train.py", "there is no program train.py");
  expect_refusal("lockstep record --out out -- true", "nothing was recorded");
  EXPECT_FALSE(exists(folder_.path() / "out"));
  const Outcome failed = run("lockstep record -- sh -c 'exit 7'");
  EXPECT_EQ(failed.status, 7);
  EXPECT_THAT(failed.err, HasSubstr("ended with status 7"));
}

}  // namespace
}  // namespace lockstep::testing
