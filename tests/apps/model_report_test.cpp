// What the summary, the terminal and the report say of a model's validation.
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/cli/score_text.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/io/files.hpp"
#include "engine/record/summary.hpp"
#include "engine/report/drawing/time_axis.hpp"
#include "engine/report/sections/model.hpp"
#include "engine/report/sections/scores.hpp"
#include "tests/support/files.hpp"

namespace lockstep::report {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Scores against_naive(double rmse, double naive) { return {.rmse = rmse, .mae = rmse / 2, .naive_rmse = naive}; }

RunRecord stored_forecast(const std::filesystem::path& folder = testing::fixture("format-1-forecast")) {
  RunRecord run = read_summary(folder, kFlagSpelling);
  read_history(run);
  return run;
}

TEST(ModelReport, AStoredForecastLosesNothing) {
  const RunRecord run = stored_forecast();
  const Json stored = Json::parse(read_file(run.folder / "summary.json"));
  const Json again = summary_json(run, kFlagSpelling);
  EXPECT_EQ(again["validation"], stored["validation"]);
  EXPECT_EQ(again["epochs"], stored["epochs"]);
  EXPECT_EQ(examples_text(run.result.validation->examples), read_file(run.folder / kExamplesName));
  EXPECT_THAT(model_html(run), AllOf(HasSubstr("north: Forecast against truth"), HasSubstr("Error by lead"),
                                     HasSubstr("Loss by epoch"), HasSubstr("By id, from the worst")));
}

TEST(ModelReport, DamagedExamplesAreNamedAndTheRestIsDrawn) {
  const testing::TemporaryFolder folder;
  std::filesystem::copy(testing::fixture("format-1-forecast"), folder.path());
  folder.write(kExamplesName, R"({"format": 1, "examples": [{"points": [{"moment": "noon"}]}]})");
  EXPECT_THAT(model_html(stored_forecast(folder.path())),
              AllOf(HasSubstr("examples[0].points[0].moment is not a number"), Not(HasSubstr("against truth")),
                    HasSubstr("Error by lead")));
}

TEST(ModelReport, TheVerdictSaysWhereTheNaiveForecastIsBetter) {
  Validation validation{against_naive(3, 4)};
  validation.by_lead = {against_naive(2, 1), against_naive(2, 2), against_naive(3, 5), against_naive(7, 6)};
  validation.by_id = {{against_naive(9, 90), "large"}, {against_naive(2, 1), "small"}};
  EXPECT_THAT(model_verdict(validation),
              ElementsAre("The model beats the naive forecast: its RMSE is 3.000 against 4.000, or 25.0% lower.",
                          "It does not beat it at leads 1 to 2 and 4, nor for the id \"small\".", ::testing::_));
  EXPECT_EQ(worst_ids(validation, 1).at(0).name, "small");
  validation.rmse = 4;
  EXPECT_THAT(model_verdict(validation).front(), HasSubstr("does not beat the naive forecast"));
}

TEST(ModelReport, TheTerminalStaysShortAndKeepsTheFirstLeadTheLastAndTheWorstId) {
  Validation validation{against_naive(3, 4)};
  for (int number = 1; number <= 500; ++number) {
    validation.by_lead.push_back(against_naive(number, 1000));
    validation.by_id.push_back({against_naive(number == 77 ? 6 : 1, 4), "\x1b[2J" + std::to_string(number)});
  }
  const std::string text = scores_text(validation);
  EXPECT_LT(std::ranges::count(text, '\n'), 26);
  EXPECT_THAT(text, AllOf(ContainsRegex("lead 1 +1.000 +1000 +-99.9%"), ContainsRegex("lead 500 +500.0 +1000 +-50.0%"),
                          ContainsRegex("J77 +6.000 +4.000 +\\+50.0%"), Not(HasSubstr("\x1b"))));
}

TEST(ModelReport, TimesHaveTicksAtRoundDates) {
  const auto labels = [](double low, double days) {
    std::vector<std::string> texts;
    for (const Tick& tick : time_axis(low, low + days * 86400).ticks) texts.push_back(tick.label);
    return texts;
  };
  constexpr double kNovember1969 = -50 * 86400;
  EXPECT_THAT(labels(kNovember1969, 120), ElementsAre("1969-12", "1970-01", "1970-02", "1970-03"));
  EXPECT_THAT(labels(kNovember1969, 1400), ElementsAre("1970", "1971", "1972", "1973"));
  EXPECT_THAT(labels(-3600, 3),
              ElementsAre("01-01 00:00", "01-01 12:00", "01-02 00:00", "01-02 12:00", "01-03 00:00", "01-03 12:00"));
}

}  // namespace
}  // namespace lockstep::report
