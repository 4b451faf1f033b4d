// `lockstep mystery` as a student and an instructor use it.
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;
using MysteryCommand = ProgramTest;

TEST_F(MysteryCommand, MarksAnswersToAStoredMystery) {
  std::filesystem::copy(fixture("mystery-1"), folder_.path() / "set");
  const json right = run_for_json("lockstep mystery set --answer straggler --rank 0");
  EXPECT_EQ(right["correct"], true);
  EXPECT_EQ(right["answer"], run_for_json("lockstep mystery 5 --key")["answer"]);
  EXPECT_EQ(right["findings"][0]["cause"], "straggler");
  EXPECT_THAT(read_file(folder_.path() / "set/answer/report.html"), HasSubstr("--slow-rank"));
  EXPECT_EQ(run_for_json("lockstep mystery set --answer slow-link")["correct"], false);
  EXPECT_THAT(run("lockstep explain set/answer").out, HasSubstr("[straggler]"));
}

TEST_F(MysteryCommand, RefusesWhatItCannotDo) {
  for (const auto& [arguments, message] : {std::pair{"seven", "the seed"},
                                           {"7 --answer none", "there is no mystery in runs/mystery-7"},
                                           {"7 --answer straggler", "name it with --rank"},
                                           {"7 --answer slow-link --rank 0", "leave out --rank"},
                                           {"7 --answer gremlins", "poor-overlap"},
                                           {"7 --rank 0", "needs --answer"},
                                           {"--key", "needs a seed"}}) {
    const Outcome outcome = run(std::string("lockstep mystery ") + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "runs"));
}

}  // namespace
}  // namespace lockstep::testing
