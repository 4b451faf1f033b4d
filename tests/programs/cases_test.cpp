// The course's pages run all five cases. This looks closer at what one of them gives a script.
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using CaseCommand = ProgramTest;

TEST_F(CaseCommand, GivesBeforeAndAfterAsRunSummariesAndWritesAReport) {
  const nlohmann::json result = run_for_json("lockstep case 4 --quick --device cpu --out four");
  EXPECT_EQ(result["before"]["ranks"], 2);
  EXPECT_EQ(result["before"]["repeated_share"], 0.5);
  EXPECT_EQ(result["after"]["repeated_share"], 0);

  const auto stored = [&](const std::filesystem::path& path) { return read_file(folder_.path() / path); };
  const std::filesystem::path before = result["runs"][1]["folder"].get<std::string>();
  EXPECT_EQ(result["before"], nlohmann::json::parse(stored(before / "summary.json")));
  EXPECT_EQ(result, nlohmann::json::parse(stored("four/case.json")));
  EXPECT_THAT(stored("four/report.html"), HasSubstr(result["verdict"].get<std::string>()));
  EXPECT_THAT(stored("four/report.html"), HasSubstr("replicate the weights"));
}

TEST_F(CaseCommand, RefusesWhatItCannotDo) {
  std::filesystem::create_directory(folder_.path() / "taken");
  folder_.write("taken/notes.txt", "mine");
  for (const auto& [arguments, message] : {std::pair{"", "which case?"},
                                           {"6", "from 1 to 5"},
                                           {"3 --link nvlink", "case 3 runs on one rank"},
                                           {"1 --out taken", "--out"}}) {
    const Outcome outcome = run(std::string("lockstep case ") + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(run("lockstep case 1", 2).err, HasSubstr("without mpirun"));
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "runs"));
}

}  // namespace
}  // namespace lockstep::testing
