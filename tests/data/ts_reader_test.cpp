#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "tests/data/reader_trials.hpp"
#include "tests/data/reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kHeader = "@problemName Toy\n@classLabel true up down\n@data\n";

class TsReader : public ::testing::Test {
 protected:
  DataFile read(const std::string& text, MissingPolicy missing = MissingPolicy::error) const {
    return read_data_file(folder_.write("toy.ts", text), {.missing = missing});
  }
  DataFile read_rows(const std::string& rows, MissingPolicy missing = MissingPolicy::error) const {
    return read(kHeader + rows, missing);
  }
  std::string error_of(const std::string& text) const {
    return input_error_of([&] { read(text); });
  }

  TemporaryFolder folder_;
};

TEST_F(TsReader, EveryWayOfSavingAFileGivesTheSameSet) {
  const std::string clean = std::string(kHeader) + "1,2,3:4,5,6:down\n-7.5:8:up\n";
  for (const std::string& text : {
           clean,
           "\xef\xbb\xbf" + clean,
           as_utf16(clean, false),
           as_utf16(clean, true),
           "# caf\xe9\n% note\n" + clean,
           std::string("@CLASSLABEL\tTRUE up down\r\n\r\n@DATA \r\n 1, 2 ,+3 : 4,5,6e0 : DOWN\r\n\r\n-7.5:8.:up"),
           std::string("@classLabel true up down\r@data\r1,2,3:4,5,6:down\r-75E-1:8:up\r"),
           std::string(kHeader) + "1,2,3,NaN,?:4,5,6,nan,?:down\n-7.5,,:8,,:up\n",
           "@timeStamps true\n" + std::string(kHeader) +
               "(2007-01-01 00:00:00,1),(2007-01-01 00:01:00,2),(2007-01-01 00:02:00,3):"
               "(2007-01-01 00:00:00,4),(2007-01-01 00:01:00,5),(2007-01-01 00:02:00,6):down\n(0,-7.5):(0,8):up\n",
       }) {
    const SequenceSet set = read(text).set;
    EXPECT_EQ(shown(set), "1[1 4,2 5,3 6]=down 2[-7.5 8]=up") << text;
    EXPECT_THAT(set.classes, ElementsAre("up", "down"));
  }
}

TEST_F(TsReader, ReadsRegressionTargets) {
  const SequenceSet set = read("@classlabel false\n@targetlabel true\n@data\n1,2:0.25\n3:-4\n").set;
  EXPECT_EQ(set.task, Task::regress);
  EXPECT_EQ(shown(set), "1[1,2]=0.25 2[3]=-4");
}

TEST_F(TsReader, ChannelsWithOtherTimeStampsAreAligned) {
  const std::string text = "@timeStamps true\n" + std::string(kHeader) + "(0,1),(5,2):(2,3),(5,4):up\n";
  EXPECT_EQ(shown(read(text, MissingPolicy::zero).set), "1[1 0,0 3,2 4]=up");
}

TEST_F(TsReader, AFileWithoutLabelsServesAPrediction) {
  const auto path = folder_.write("new.txt", "@classLabel false\n@data\n1,2:3,4\n5:6:\n");
  EXPECT_EQ(shown(read_data_file(path, {.targets = TargetUse::optional}).set), "1[1 3,2 4] 2[5 6]");
}

TEST_F(TsReader, AGapIsNamedByFilePlaceAndFlag) {
  const std::string header = kHeader;
  EXPECT_THAT(error_of(header + "1,2:3,4:up\n1,2,3:4,NaN,6:up\n"),
              HasSubstr("toy.ts:5: channel 2 has no value at step 2; fill it in, or pass ⟨missing⟩"));
  EXPECT_THAT(error_of(header + "1,2,3:4,5:up\n"), HasSubstr("toy.ts:4: channel 2 has no value at step 3"));
  EXPECT_THAT(error_of(header + ":up\n"),
              HasSubstr("toy.ts:4: this sequence has no time step; remove it, or pass ⟨missing⟩ drop"));
  EXPECT_THAT(error_of(header + "1:?\n"), HasSubstr("no label or target"));
}

TEST_F(TsReader, EachMissingPolicyRepairsAsItSays) {
  const std::string rows = "?,2,?,4:5,6,7,8:up\n?:?:down\n";
  EXPECT_EQ(shown(read_rows(rows, MissingPolicy::drop).set), "1[2 6,4 8]=up");
  EXPECT_EQ(shown(read_rows(rows, MissingPolicy::previous).set), "1[2 5,2 6,2 7,4 8]=up");
  const DataFile zeroed = read_rows(rows, MissingPolicy::zero);
  EXPECT_EQ(shown(zeroed.set), "1[0 5,2 6,0 7,4 8]=up");
  EXPECT_EQ(zeroed.repaired, 1);
  EXPECT_EQ(zeroed.skipped, 1);
}

TEST_F(TsReader, MalformedFilesAreRejectedWithTheirCause) {
  const std::string header = kHeader;
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "ends before its @data"},
      {"a,b\n1,2\n", "toy.ts:1: expected a .ts header line"},
      {std::string("\x1f\x8b\x08\0\0\0", 6), "compressed with gzip"},
      {"@classLabel false\n@data\n1,2\n", "@targetLabel true"},
      {"@classLabel maybe\n", "true or false"},
      {"@classLabel true a a\n", "listed twice"},
      {"@dimensions many\n", "whole number"},
      {header, "no usable sequence"},
      {header + "1,2,3\n", "toy.ts:4: expected values"},
      {header + "1,x2:up\n", "channel 1, step 2 holds \"x2\""},
      {header + "1,inf:up\n", "not a finite number"},
      {header + "1e39:up\n", "not a finite number"},
      {header + "1:left\n", "the label \"left\" is not listed"},
      {header + "1:2:up\n1:up\n", "toy.ts:5: the file has 2 channels"},
      {"@dimensions 3\n" + header + "1:2:up\n", "the file has 3 channels"},
      {"@timeStamps true\n" + header + "1,2:up\n", "(time,value)"},
      {"@timeStamps true\n" + header + "(a,1):(b,2):up\n", "share their time stamps"},
      {"@timeStamps true\n" + header + "(9,1),(10,1),(2,1):up\n", "step 3 holds \"(2,1)\", which is earlier"},
      {"@timeStamps true\n" + header + "(2007-02-01,1),(2007-01-31,1):up\n", "which is earlier"},
      {header + "(0,1):up\n", "no @timeStamps true"},
      {"@targetLabel true\n" + header, "both true"},
      {"@targetLabel true\n@data\n1:high\n", "the target \"high\""},
  };
  for (const auto& [text, cause] : files) EXPECT_THAT(error_of(text), HasSubstr(cause));
  EXPECT_THAT(input_error_of([&] { read_data_file(folder_.path() / "absent.ts", {}); }), HasSubstr("No such file"));
}

TEST_F(TsReader, RandomSequencesAreReadBack) {
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const bool stamped = dice.one_in(2);
    const int channels = 1 + dice.below(4);
    std::string text = fmt::format("@timeStamps {}\n{}", stamped, kHeader);
    std::vector<std::string> expected;
    for (int number = 1, count = 1 + dice.below(5); number <= count; ++number) {
      std::vector<std::string> steps(1 + dice.below(9));
      for (int channel = 0; channel < channels; ++channel) {
        for (std::size_t step = 0; step < steps.size(); ++step) {
          const float value = std::ldexp(static_cast<float>(dice.below(1 << 24) - (1 << 23)), dice.below(200) - 120);
          steps[step] += fmt::format("{}{}", channel > 0 ? " " : "", value);
          text += stamped ? fmt::format("({},{:.9e})", step, value) : fmt::to_string(value);
          text += step + 1 < steps.size() ? dice.among({",", ", "}) : ":";
        }
      }
      const std::string label = dice.among({"up", "down"});
      text += label + dice.among({"\n", "\r\n", "\n\n", "\n# note\n"});
      expected.push_back(fmt::format("{}[{}]={}", number, fmt::join(steps, ","), label));
    }
    ASSERT_EQ(shown(read(text).set), fmt::to_string(fmt::join(expected, " "))) << text;
  }
}

TEST_F(TsReader, ADamagedFileIsRejectedOrGivesASoundSet) {
  const ReaderTrials trials;
  try_damaged(
      {sorted_ts_text(4), "@timeStamps true\n@targetLabel true\n@data\n(0,1),(5,2):(0,3),(5,4):7\n(1,1):(2,2):8\n"},
      3000, std::bind_front(&ReaderTrials::ts, &trials));
}

}  // namespace
}  // namespace lockstep::testing
