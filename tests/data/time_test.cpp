// The spacing of a table's times, the times that come after it, and its gaps.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/data/read/data_file.hpp"
#include "engine/data/time/gaps.hpp"
#include "engine/data/time/iso.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Texts = std::vector<std::string>;

SequenceSet series_at(const Texts& times) {
  std::string text = "when,x,y\n";
  for (const std::string& time : times) text += time + ",1,2\n";
  const TemporaryFolder folder;
  return read_data_file(folder.write("a.csv", text),
                        {.table = {.time = {"when"}, .target = {"y"}}, .window = 2, .keep_moments = true})
      .set;
}

// The step, and the next three times.
Texts continuation_of(const Texts& times) {
  const SequenceSet set = series_at(times);
  const TimeSpacing spacing = estimate_spacing(set, set.sequences).value().spacing;
  const Index last = set.sequences.front().last();
  Texts texts{spacing.text()};
  for (int lead = 1; lead <= 3; ++lead)
    texts.push_back(iso_text(spacing.after(set.moment_of(last - 1), set.moment_of(last), lead), set, spacing));
  return texts;
}

std::vector<Index> gaps_in(const Texts& times) {
  const SequenceSet set = series_at(times);
  TimeGaps found;
  find_gaps(set, set.sequences.front(), usual_gap_rule(estimate_spacing(set, set.sequences).value()), found);
  return found.rows;
}

TEST(TimeSpacing, GoesOnByTheCalendar) {
  EXPECT_THAT(continuation_of({"2023-09", "2023-10", "2023-11"}),
              ElementsAre("1 month", "2023-12-01", "2024-01-01", "2024-02-01"));
  EXPECT_THAT(continuation_of({"2023-10-31", "2023-11-30", "2023-12-31"}),
              ElementsAre("1 month", "2024-01-31", "2024-02-29", "2024-03-31"));
  EXPECT_THAT(continuation_of({"2022-12-30", "2023-01-30", "2023-02-28"}),
              ElementsAre("1 month", "2023-03-30", "2023-04-30", "2023-05-30"));
  EXPECT_THAT(continuation_of({"2023-03-31", "2023-06-30", "2023-09-30"}),
              ElementsAre("3 months", "2023-12-31", "2024-03-31", "2024-06-30"));
  EXPECT_THAT(continuation_of({"2019-01-01", "2020-01-01", "2021-01-01"}),
              ElementsAre("1 year", "2022-01-01", "2023-01-01", "2024-01-01"));
  EXPECT_THAT(continuation_of({"2024-03-01", "2024-03-04", "2024-03-05", "2024-03-06", "2024-03-07"}),
              ElementsAre("1 working day", "2024-03-08", "2024-03-11", "2024-03-12"));
}

TEST(TimeSpacing, GoesOnInEqualSteps) {
  EXPECT_THAT(continuation_of({"2023-01-04", "2023-02-01", "2023-03-01", "2023-03-29"}),
              ElementsAre("28 days", "2023-04-26", "2023-05-24", "2023-06-21"));
  EXPECT_THAT(continuation_of({"2023-12-31 23:00", "2023-12-31 23:15", "2023-12-31 23:30"}),
              ElementsAre("15 minutes", "2023-12-31T23:45:00", "2024-01-01T00:00:00", "2024-01-01T00:15:00"));
  EXPECT_THAT(continuation_of({"2024-05-01T10:00+02:00", "2024-05-01T11:00+02:00"}),
              ElementsAre("1 hour", "2024-05-01T10:00:00Z", "2024-05-01T11:00:00Z", "2024-05-01T12:00:00Z"));
  EXPECT_THAT(continuation_of({"0.1", "0.2", "0.3", "0.4"}), ElementsAre("0.1", "0.5", "0.6", "0.7"));
}

TEST(TimeGaps, AMissingRowIsAGap) {
  EXPECT_THAT(gaps_in({"1", "2", "3", "5", "6", "7"}), ElementsAre(3));
  EXPECT_THAT(gaps_in({"2024-01", "2024-02", "2024-03", "2024-04", "2024-06"}), ElementsAre(4));
  EXPECT_THAT(gaps_in({"2024-01-05", "2024-01-06", "2024-01-07", "2024-01-09", "2024-01-10"}), ElementsAre(3));
}

TEST(TimeGaps, MonthsWeekendsHolidaysJitterAndSummerTimeAreNone) {
  EXPECT_THAT(gaps_in({"2023-01-01", "2023-02-01", "2023-03-01", "2023-04-01", "2023-05-01"}), IsEmpty());
  Texts trading_days;
  for (const int day : {4, 5, 6, 7, 8, 11, 12, 13, 14, 15, 18, 19, 20, 21, 22, 27, 28, 29})
    trading_days.push_back(fmt::format("2023-12-{:02}", day));
  EXPECT_THAT(gaps_in(trading_days), IsEmpty());
  trading_days.emplace_back("2024-02-01");
  EXPECT_THAT(gaps_in(trading_days), ElementsAre(18));
  EXPECT_THAT(gaps_in({"10:00:00", "10:01:02", "10:01:59", "10:03:01", "10:04:00"}), IsEmpty());
  EXPECT_THAT(gaps_in({"2024-03-31 00:00", "2024-03-31 01:00", "2024-03-31 03:00", "2024-03-31 04:00"}), IsEmpty());
  EXPECT_THAT(gaps_in({"2024-03-30 00:00", "2024-03-30 01:00", "2024-03-30 03:00", "2024-03-30 04:00"}),
              ElementsAre(2));
}

}  // namespace
}  // namespace lockstep::testing
