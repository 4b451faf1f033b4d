#include "engine/io/files.hpp"
#include "tests/data/reader_trials.hpp"
#include "tests/data/table_reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class TsfReading : public TableReading {
 protected:
  TsfReading() { options_ = {.keep_moments = true, .forecasts = true}; }

  static std::string header(const std::string& frequency) {
    return "# rivers\n@relation flows\n@attribute series_name string\n@attribute start_timestamp date\n@frequency " +
           frequency + "\n@horizon 3\n@data\n";
  }
};

TEST_F(TsfReading, ALineIsASeries) {
  const std::string text = header("daily") + "T1:2024-01-01 00-00-00:1,?,3\nT2:2024-02-01 12:00:00:4.5\n";
  expect_contents({text, as_utf16(text, false), header("daily,,") + "T1:2024-01-01:1, ?, 3\r\nT2:2024-02-01:4.5,,\r\n"},
                  "T1[1,nan,3]=1,nan,3 T2[4.5]=4.5");
  const SequenceSet undated =
      read_data_file(write("a.tsf", "@relation r\n@attribute n string\n@data\nA:1,2\n"), options_).set;
  EXPECT_EQ(shown(undated), "A[1,2]=1,2");
  EXPECT_TRUE(undated.moments.empty());
}

TEST_F(TsfReading, TheFrequencyDatesEachValue) {
  constexpr double kDay = 86400;
  const std::vector<std::pair<const char*, double>> third_values{{"4_seconds", 8},          {"half_hourly", 3600},
                                                                 {"weekly", 14 * kDay},     {"monthly", 60 * kDay},
                                                                 {"quarterly", 182 * kDay}, {"yearly", 731 * kDay}};
  for (const auto& [frequency, later] : third_values) {
    const SequenceSet set = read(header(frequency) + "T1:2024-01-31 06-00-00:1,2,3\n").set;
    EXPECT_EQ(set.moment_of(0), 1706680800);
    EXPECT_EQ(set.moment_of(2) - set.moment_of(0), later) << frequency;
  }
}

TEST_F(TsfReading, AFaultIsNamed) {
  expect_input_errors({{header("often") + "T1:2024-01-01:1\n", "@frequency is \"often\""},
                       {header("daily") + "T1:1,2\n", "t.csv:8: expected 2 attributes"},
                       {header("daily") + "T1:soon:1,2\n", "starts at \"soon\""},
                       {header("daily") + "T1:2024-01-01:1,two\n", "step 2 holds \"two\""},
                       {header("daily") + "T1:2024-01-01:1\nT1:2024-01-01:2\n", "called \"T1\" too"},
                       {header("yearly") + "T1:9999-01-01:1,2,3\n", "past the year 9999"},
                       {"@relation r\n@attribute a numeric\n@data\n1\n", "ARFF"}});
  options_.forecasts = false;
  EXPECT_THAT(contents(header("daily") + "T1:2024-01-01:1\n"), HasSubstr("train with ⟨horizon⟩ 3"));
}

TEST_F(TsfReading, ADamagedFileIsRejectedOrGivesDatedSeries) {
  const ReaderTrials trials;
  try_damaged({read_file(fixture("tables/series.tsf"))}, 1000, std::bind_front(&ReaderTrials::tsf, &trials));
}

}  // namespace
}  // namespace lockstep::testing
