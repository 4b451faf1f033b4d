// Mysteries on made-up runs: what a seed plants, what the student is shown, and what stays hidden.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "apps/cli/spelling.hpp"
#include "apps/mystery/generator.hpp"
#include "apps/mystery/output.hpp"
#include "apps/mystery/sealed_answer.hpp"
#include "engine/io/files.hpp"
#include "tests/support/files.hpp"

namespace lockstep::mystery {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

RunRecord stored_run() {
  RunRecord run = read_summary(testing::fixture("format-1-two-ranks"), kFlagSpelling);
  read_history(run);
  return run;
}

Finding finding_of(const std::string& cause, std::optional<int> rank, double ms) {
  return {.cause = cause, .rank = rank, .ms_per_step = ms};
}

// Instructors have handed these seeds out.
TEST(Mystery, ASeedKeepsItsAnswer) {
  for (const auto& [seed, answer] :
       {std::pair{1U, "input-bound, with rank 1 at fault"}, {3U, "poor-overlap"}, {14U, "none"}})
    EXPECT_EQ(describe(plan_for(seed).answer), answer);
}

TEST(Mystery, TheSeedsReachEveryCauseAndBothRanks) {
  std::set<std::string> answers;
  for (std::uint32_t seed = 0; seed < 200; ++seed) answers.insert(describe(plan_for(seed).answer));
  EXPECT_EQ(answers.size(), kSuspects.size() + 2);  // two causes can be either rank's
}

TEST(Mystery, ARunMustShowThePlantedCauseAndNoRival) {
  const Answer planted{cause::kStraggler, 1};
  const auto shows = [](std::vector<Finding> findings, const Answer& answer) {
    return clearly_shows({.findings = std::move(findings)}, answer);
  };
  const Finding straggler = finding_of(cause::kStraggler, 1, 10);
  const Finding startup = finding_of(cause::kStartupDominated, {}, 99);
  EXPECT_TRUE(shows({startup, straggler, finding_of(cause::kSlowLink, {}, 5)}, planted));
  EXPECT_FALSE(shows({straggler, finding_of(cause::kSlowLink, {}, 6)}, planted));
  EXPECT_FALSE(shows({finding_of(cause::kStraggler, 0, 10)}, planted));
  EXPECT_FALSE(shows({}, planted));
  EXPECT_TRUE(shows({startup}, {kNoCause}));
  EXPECT_FALSE(shows({straggler}, {kNoCause}));
}

TEST(Mystery, ADisturbedRunIsRepeatedAndAtLastGivenUp) {
  const Plan plan{.answer = {cause::kStraggler, 1}, .layers = 4, .batch = 24, .severity = 2};
  for (const int disturbed : {1, 99}) {
    int planted_runs = 0;
    const auto train = [&](const diagnose::Launch& launch) {
      RunRecord run = stored_run();
      run.diagnosis.findings.clear();
      if (std::ranges::count(launch.flags, "--slow-rank") > 0)
        run.diagnosis.findings = {finding_of(cause::kStraggler, ++planted_runs > disturbed ? 1 : 0, 10)};
      return run;
    };
    EXPECT_EQ(run_with_planted_cause(plan, train).has_value(), disturbed == 1);
    EXPECT_EQ(planted_runs, disturbed == 1 ? 2 : 4);
  }
}

TEST(Mystery, AFastMachineGetsALargerBatch) {
  for (const auto& [compute_ms, batch] : {std::pair{12.0, "100"}, {45.0, "40"}, {1.0, "160"}}) {
    std::string planted_batch;
    const auto train = [&, ms = compute_ms](const diagnose::Launch& launch) {
      planted_batch = *std::next(std::ranges::find(launch.flags, "--batch"));
      RunRecord run = stored_run();
      run.diagnosis.findings.clear();
      run.profile.ranks.front().account = {};
      run.profile.ranks.front().account[Part::backward] = ms;
      return run;
    };
    EXPECT_TRUE(run_with_planted_cause({.answer = {kNoCause}, .layers = 4, .batch = 40}, train));
    EXPECT_EQ(planted_batch, batch);
  }
}

TEST(Mystery, ThePageIsTheSameWhateverTheDiagnosisAndTheCommand) {
  RunRecord run = stored_run();
  const std::string page = question_page(7, run);
  run.diagnosis = {.verdict = "Rank 0 is late.", .findings = {finding_of(cause::kStraggler, 0, 10)}};
  run.setup.arguments = {"--slow-rank", "0:10"};
  EXPECT_TRUE(question_page(7, run) == page);
  EXPECT_THAT(page, HasSubstr("backward lstm.l0"));
}

TEST(Mystery, AWrongAnswerIsToldWhatItWouldHaveLookedLike) {
  RunRecord run = stored_run();
  run.diagnosis.findings.clear();
  const Answer planted{cause::kStraggler, 1};
  EXPECT_THAT(marking_text(planted, planted, run), ::testing::StartsWith("Right"));
  EXPECT_THAT(marking_text({cause::kStraggler, 0}, planted, run), HasSubstr("but not the rank"));
  EXPECT_THAT(marking_text({cause::kSlowLink}, planted, run), HasSubstr("With slow-link you would have seen"));
}

TEST(Mystery, TheSealedAnswerCannotBeReadInAnEditor) {
  const testing::TemporaryFolder folder;
  write_sealed_answer(folder.path(), {7, {cause::kStraggler, 1}, "the summary"});
  EXPECT_THAT(read_file(folder.path() / "mystery.json"), Not(HasSubstr(cause::kStraggler)));
  const SealedAnswer sealed = read_sealed_answer(folder.path());
  EXPECT_EQ(sealed.answer, (Answer{cause::kStraggler, 1}));
  EXPECT_EQ(sealed.summary, "the summary");
}

TEST(Mystery, ADamagedFileIsNamedWithItsFault) {
  const testing::TemporaryFolder folder;
  for (const auto& [text, message] : {std::pair{R"({"format":2})", "use a later one"},
                                      {R"({"format":1,"seed":7})", "sealed is missing"},
                                      {R"({"format":1,"seed":7,"sealed":"abc"})", "not hexadecimal"},
                                      {R"({"format":1,"seed":7,"sealed":"abcd"})", "has been changed"},
                                      {R"({"format":1,)", "is damaged"}}) {
    folder.write("mystery.json", text);
    EXPECT_THAT(testing::input_error_of([&] { read_sealed_answer(folder.path()); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace lockstep::mystery
