#include <fmt/format.h>

#include "tests/data/table_reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TableTimes : public TableReading {
 protected:
  TableTimes() { options_ = {.table = {.time = {"time"}, .target = {"y"}}, .keep_moments = true}; }

  // The input counts the rows from 1.
  static std::string table_with(const std::vector<std::string>& times, const std::string& names = "time") {
    std::string text = names + ";x;y\n";
    for (std::size_t row = 0; row < times.size(); ++row) text += fmt::format("{};{};7\n", times[row], row + 1);
    return text;
  }
  std::vector<double> moments(const std::string& text) const {
    const SequenceSet set = read(text).set;
    std::vector<double> moments(set.inputs.count());
    for (Index row = 0; row < set.inputs.count(); ++row) moments[row] = set.moment_of(row);
    return moments;
  }

  static constexpr double kHour = 3600;
  static constexpr double kDay = 24 * kHour;
  static constexpr double k2024 = 1704067200;
};

TEST_F(TableTimes, EachFormGivesItsMoment) {
  const double april = k2024 + 91 * kDay;
  for (const char* time :
       {"2024 Q2", "2024Q2", "2024-Q2", "Q2 2024", "Q2/2024", "2Q2024", "2024-04", "2024M04", "04/2024", "Apr-24",
        "April 2024", "2024-W14", "2024-092", "20240401", "202404", "2024040100"})
    EXPECT_THAT(moments(table_with({time})), ElementsAre(april)) << time;
  options_.table.time = {"day,clock"};
  for (const char* clock : {"18.30.00", "18-30-00", "18h30", "1830", "183000", "18.30", "6:30 PM"})
    EXPECT_THAT(moments(table_with({fmt::format("13/01/2024;{}", clock)}, "day;clock")),
                ElementsAre(k2024 + 12 * kDay + 18.5 * kHour))
        << clock;
}

TEST_F(TableTimes, ATimeMayBeInParts) {
  for (const char* names : {"year;month;day;hour", "Year;Mnth;Day;Hr", "a;b;c;d"}) {
    options_.table.time = {"1,2,3,4"};
    EXPECT_THAT(moments(table_with({"2024;1;2;0", "2023;12;31;23", "2024;01;01;9"}, names)),
                ElementsAre(k2024 - kHour, k2024 + 9 * kHour, k2024 + kDay))
        << names;
  }
  options_.table.time = {"year,month"};
  EXPECT_THAT(moments(table_with({"2;2024.0", "12;2023.0"}, "month;year")),
              ElementsAre(k2024 - 31 * kDay, k2024 + 31 * kDay));
  EXPECT_THAT(contents(table_with({"2024;13"}, "year;month")),
              HasSubstr("t.csv:2: column \"year,month\" holds \"2024 13\""));
  options_.table.time = {"year,quarter"};
  EXPECT_THAT(moments(table_with({"2024;2"}, "year;quarter")), ElementsAre(k2024 + 91 * kDay));
  options_.table.time = {"year,doy"};
  EXPECT_THAT(moments(table_with({"2024;5"}, "year;doy")), ElementsAre(k2024 + 4 * kDay));
  options_.table.time = {"day,hour"};
  EXPECT_THAT(moments(table_with({"2;1", "1;23"}, "day;hour")), ElementsAre(47 * kHour, 49 * kHour));
}

TEST_F(TableTimes, TheKindOfTimeIsKept) {
  EXPECT_EQ(read(table_with({"1.2", "2.2", "3.2"})).set.time_kind, TimeKind::number);
  EXPECT_EQ(read(table_with({"199911", "199912", "199913"})).set.time_kind, TimeKind::number);
  EXPECT_EQ(read(table_with({"10:15", "10:30"})).set.time_kind, TimeKind::clock);
  EXPECT_FALSE(read(table_with({"2024-01-01"})).set.zoned);
  const SequenceSet zoned = read(table_with({"2024-01-01T01:00+01:00"})).set;
  EXPECT_TRUE(zoned.zoned);
  EXPECT_EQ(zoned.moment_of(0), k2024);
  options_.window = 1;
  EXPECT_THAT(moments(table_with({"5", "6"})), ElementsAre(5, 6));
}

TEST_F(TableTimes, AMonthBeforeItsYearIsNoDecimalNumber) {
  for (const auto& months : std::vector<std::vector<std::string>>{{"11.2019", "12.2019", "01.2020"},
                                                                  {"11.2019", "12.2019", "1.202"},
                                                                  {"11,2019", "12,2019", "01,2020"},
                                                                  {"30122019", "31122019", "1012020"}}) {
    EXPECT_EQ(contents(table_with(months)), "1[1,2,3]=7") << months.back();
    EXPECT_THAT(read(table_with(months)), has_note("are read as dates"));
  }
  EXPECT_EQ(contents("time;x;y\n12.2019;0,5;7\n01.2020;1,5;7\n"), "1[0.5,1.5]=7");
  options_.rules_version = 1;
  EXPECT_EQ(contents(table_with({"11.2019", "12.2019", "01.2020"})), "1[3,1,2]=7");
}

TEST_F(TableTimes, TwoDigitYearsLieCloseTogether) {
  options_.table.dates = DateOrder::day_first;
  const std::string text = table_with({"01/02/67", "01/02/68", "01/02/69", "01/02/70"});
  EXPECT_EQ(contents(text), "1[1,2,3,4]=7");
  EXPECT_THAT(read(text), has_note("read as 1967 to 1970"));
  EXPECT_EQ(contents(table_with({"01/02/01", "01/02/99", "01/02/00"})), "1[2,3,1]=7");
  options_.rules_version = 1;
  EXPECT_EQ(contents(text), "1[3,4,1,2]=7");

  options_.rules_version = kDataRulesVersion;
  remember(read(text));
  EXPECT_EQ(contents(table_with({"02/01/71", "01/03/71", "03/02/71"})), "1[1,3,2]=7,7,7");
  EXPECT_EQ(contents(table_with({"1972-01-01", "1971-01-01"})), "1[2,1]=7,7");
}

TEST_F(TableTimes, TheHourThatComesTwiceKeepsTheFilesOrder) {
  const auto night = [](const std::vector<std::string>& clocks) {
    std::vector<std::string> times;
    times.reserve(clocks.size());
    for (const std::string& clock : clocks) times.push_back("2023-10-29 " + clock);
    return table_with(times);
  };
  const std::string hourly = night({"02:00", "02:00", "03:00", "00:00", "01:00"});
  EXPECT_EQ(contents(hourly), "1[4,5,1,2,3]=7");
  EXPECT_THAT(read(hourly), has_note("clocks are put back"));
  EXPECT_EQ(contents(night({"01:30", "02:00", "02:30", "02:00", "02:30", "03:00"})), "1[1,2,3,4,5,6]=7");
  EXPECT_EQ(contents(night({"03:00", "02:30", "02:00", "02:30", "02:00", "01:30"})), "1[6,5,4,3,2,1]=7");
  EXPECT_THAT(contents(night({"01:00", "02:00", "03:00", "01:00", "02:00", "03:00"})), HasSubstr("⟨id⟩"));
}

}  // namespace
}  // namespace lockstep::testing
