#include "engine/data/ts_reader.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernels/runtime/random.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kHeader = "@problemName Toy\n@classLabel true up down\n@data\n";

class TsReader : public ::testing::Test {
 protected:
  TsContents read(const std::string& text, MissingPolicy missing = MissingPolicy::error) const {
    return read_ts(folder_.write("toy.ts", text), missing);
  }
  TsContents read_rows(const std::string& rows, MissingPolicy missing = MissingPolicy::error) const {
    return read(kHeader + rows, missing);
  }
  std::string error_of(const std::string& text) const {
    return input_error_of([&] { read(text); });
  }

  TemporaryFolder folder_;
};

std::string as_utf16(const std::string& ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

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
    EXPECT_THAT(set.values, ElementsAre(1, 4, 2, 5, 3, 6, -7.5, 8)) << text;
    EXPECT_THAT(set.starts, ElementsAre(0, 3, 4));
    EXPECT_THAT(set.labels, ElementsAre(1, 0));
    EXPECT_THAT(set.classes, ElementsAre("up", "down"));
  }
}

TEST_F(TsReader, ReadsRegressionTargets) {
  const SequenceSet set = read("@classlabel false\n@targetlabel true\n@data\n1,2:0.25\n3:-4\n").set;
  EXPECT_EQ(set.task, Task::regress);
  EXPECT_THAT(set.targets, ElementsAre(0.25, -4));
}

TEST_F(TsReader, AGapIsNamedByFilePlaceAndFlag) {
  const std::string header = kHeader;
  EXPECT_THAT(error_of(header + "1,2:3,4:up\n1,2,3:4,NaN,6:up\n"),
              HasSubstr("toy.ts:5: channel 2 has no value at step 2; fill it in, or pass --missing"));
  EXPECT_THAT(error_of(header + "1,2,3:4,5:up\n"), HasSubstr("toy.ts:4: channel 2 has no value at step 3"));
  EXPECT_THAT(error_of(header + ":up\n"),
              HasSubstr("toy.ts:4: this sequence has no time step; remove it, or pass --missing drop"));
  EXPECT_THAT(error_of(header + "1:?\n"), HasSubstr("no label or target"));
}

TEST_F(TsReader, EachMissingPolicyMendsAsItSays) {
  const std::string rows = "?,2,?,4:5,6,7,8:up\n?:?:down\n";
  EXPECT_THAT(read_rows(rows, MissingPolicy::drop).set.values, ElementsAre(2, 6, 4, 8));
  EXPECT_THAT(read_rows(rows, MissingPolicy::previous).set.values, ElementsAre(2, 5, 2, 6, 2, 7, 4, 8));
  const TsContents zeroed = read_rows(rows, MissingPolicy::zero);
  EXPECT_THAT(zeroed.set.values, ElementsAre(0, 5, 2, 6, 0, 7, 4, 8));
  EXPECT_THAT(zeroed.set.labels, ElementsAre(0));
  EXPECT_EQ(zeroed.mended, 1);
  EXPECT_EQ(zeroed.skipped, 1);
}

TEST_F(TsReader, MalformedFilesAreRefusedWithTheirCause) {
  const std::string header = kHeader;
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "ends before its @data"},
      {"a,b\n1,2\n", "toy.ts:1: expected a .ts header line"},
      {std::string("\x1f\x8b\x08\0\0\0", 6), "not a text file"},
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
      {"@timeStamps true\n" + header + "(0,1):(5,2):up\n", "share their time stamps"},
      {"@timeStamps true\n" + header + "(9,1),(10,1),(2,1):up\n", "step 3 holds \"(2,1)\", which is earlier"},
      {"@timeStamps true\n" + header + "(2007-02-01,1),(2007-01-31,1):up\n", "which is earlier"},
      {header + "(0,1):up\n", "no @timeStamps true"},
      {"@targetLabel true\n" + header, "both true"},
      {"@targetLabel true\n@data\n1:high\n", "the target \"high\""},
  };
  for (const auto& [text, cause] : files) EXPECT_THAT(error_of(text), HasSubstr(cause));
  EXPECT_THAT(input_error_of([&] { read_ts(folder_.path(), MissingPolicy::error); }), HasSubstr("Is a directory"));
}

TEST_F(TsReader, ADamagedFileIsRefusedOrGivesASoundSet) {
  const std::string clean = sorted_ts_text(4);
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    const RandomKey key = RandomKey().child(seed);
    std::string text = clean;
    text[key.child(0).below(text.size())] = ":,?()\n@\xff 0"[key.child(1).below(10)];
    if (seed % 5 == 0) text.resize(key.child(2).below(text.size()));
    try {
      const SequenceSet set = read(text, static_cast<MissingPolicy>(seed % 4)).set;
      ASSERT_EQ(std::ssize(set.labels), set.size());
      ASSERT_EQ(std::ssize(set.values), set.starts.back() * set.channels);
      ASSERT_TRUE(std::ranges::all_of(set.values, [](float value) { return std::isfinite(value); }));
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), HasSubstr("toy.ts:"));
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
