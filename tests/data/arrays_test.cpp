// Sequences in .npy arrays. NumPy wrote the files in fixtures/arrays.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/io/files.hpp"
#include "tests/data/reader_trials.hpp"
#include "tests/data/reading.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

std::filesystem::path saved(const std::string& name) { return fixture("arrays/" + name + ".npy"); }

template <class Value = float>
std::string npy(const std::string& shape, const std::vector<Value>& values, const char* type = "<f4") {
  const std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}\n", type, shape);
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(dict.size()) + '\0' + dict +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value));
}

class Arrays : public ::testing::Test {
 protected:
  std::string contents(const std::string& inputs, const std::string& targets, const std::string& lengths = "") {
    options_.arrays = {.targets = folder_.write("y.npy", targets)};
    if (!lengths.empty()) options_.arrays.lengths = folder_.write("n.npy", lengths);
    try {
      return shown(read_data_file(folder_.write("x.npy", inputs), options_).set);
    } catch (const InputError& error) {
      return error.what();
    }
  }

  TemporaryFolder folder_;
  ReadOptions options_;
};

TEST_F(Arrays, NumPysFilesAreMappedAndTheirPaddingIsLeftOut) {
  for (const char* name : {"inputs", "inputs-fortran-big-endian"}) {
    const SequenceSet set = read_data_file(saved(name), {.arrays = {saved("labels")}}).set;
    EXPECT_EQ(shown(set), "1[0 1,2 3]=walk 2[8 9,10 11,12 13,14 15]=caf\u00e9 3[16 17]=walk");
    EXPECT_TRUE(set.inputs.held.empty());
  }
  EXPECT_EQ(shown(read_data_file(saved("inputs"), {.arrays = {saved("step-targets"), saved("lengths")}}).set),
            "1[0 1,2 3]=0,1 2[8 9,10 11,12 13]=4,5,6 3[16 17]=8");
}

TEST_F(Arrays, AGapIsNamedOrRepairedInACopy) {
  const std::string inputs = npy("2, 3", {1, 2, 3, 4, kMissing, 6});
  const std::string targets = npy("2,", {7, 8});
  EXPECT_THAT(contents(inputs, targets),
              HasSubstr("x.npy: sequence 2 (index 1) has no finite value in channel 1 at step 2; fill it in"));
  EXPECT_THAT(contents(inputs, targets, npy("2,", {0, 1})), HasSubstr("sequence 1 (index 0) has no time step"));
  options_.missing = MissingPolicy::previous;
  EXPECT_EQ(contents(inputs, targets), "1[1,2,3]=7 2[4,4,6]=8");
  options_.missing = MissingPolicy::drop;
  EXPECT_EQ(contents(inputs, npy("2, 3", {1, kMissing, 3, 4, 5, 6})), "1[1,3]=1,3 2[4,6]=4,6");
}

TEST_F(Arrays, WhatDoesNotFitTogetherIsRejectedWithItsCause) {
  const std::string inputs = npy("2, 2, 1", {1, 2, 3, 4});
  const std::string targets = npy("2,", {7, 8});
  EXPECT_THAT(contents(inputs, npy("3,", {7, 8, 9})), HasSubstr("gives no target to each of the 2 sequences"));
  EXPECT_THAT(contents(inputs, targets, npy("2,", {1, 3})), HasSubstr("the length at index 1 is 3"));
  EXPECT_THAT(contents(npy("4, 1", {1, 2, 3, 4}), targets, npy("2,", {1, 2})), HasSubstr("the lengths add up to 3"));
  EXPECT_THAT(contents(npy("4000000000, 4000000000, 9", {1}), targets), HasSubstr("does not fit in its 4 bytes"));
  EXPECT_THAT(contents(npy("1,", {1}, "|O"), targets), HasSubstr("pickled"));
  EXPECT_THAT(contents("PK\3\4", targets), HasSubstr(".npz archive"));
  EXPECT_THAT(input_error_of([] { read_data_file(saved("inputs"), {}); }), HasSubstr("⟨train-targets⟩"));
}

TEST_F(Arrays, RandomSequencesPaddedOrJoinedAreReadBack) {
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const int count = 1 + dice.below(5);
    const int steps = 2 + dice.below(6);
    const int channels = 2 + dice.below(3);
    std::vector<float> padded(count * steps * channels, kMissing);
    std::vector<double> channels_first(padded.size(), 99);
    std::vector<std::int16_t> joined;
    std::vector<std::int64_t> lengths;
    std::vector<float> targets;
    std::vector<std::string> expected;
    for (int sequence = 0; sequence < count; ++sequence) {
      std::vector<std::string> rows;
      for (int step = 0, length = 2 + dice.below(steps - 1); step < length; ++step) {
        for (int channel = 0; channel < channels; ++channel) {
          const std::int16_t value = joined.emplace_back(dice.below(2000) - 1000);
          padded[(sequence * steps + step) * channels + channel] = value;
          channels_first[(sequence * channels + channel) * steps + step] = value;
        }
        rows.push_back(fmt::to_string(fmt::join(joined.end() - channels, joined.end(), " ")));
      }
      lengths.push_back(std::ssize(rows));
      expected.push_back(
          fmt::format("{}[{}]={}", sequence + 1, fmt::join(rows, ","), targets.emplace_back(dice.below(9))));
    }
    const std::string y = npy(fmt::format("{},", count), targets);
    const std::string n = npy(fmt::format("{},", count), lengths, "<i8");
    const int layout = dice.below(3);
    options_.channels_first = layout == 2;
    EXPECT_EQ(layout == 0 ? contents(npy(fmt::format("{}, {}, {}", count, steps, channels), padded), y)
              : layout == 1
                  ? contents(npy(fmt::format("{}, {}", joined.size() / channels, channels), joined, "<i2"), y, n)
                  : contents(npy(fmt::format("{}, {}, {}", count, channels, steps), channels_first, "<f8"), y, n),
              fmt::to_string(fmt::join(expected, " ")));
  }
}

TEST_F(Arrays, DamagedFilesAreRejectedOrGiveASoundSet) {
  const auto bytes = [](const char* name) { return read_file(saved(name)); };
  const ReaderTrials trials;
  try_damaged(
      {bytes("inputs") + bytes("labels"), bytes("inputs-fortran-big-endian") + bytes("step-targets") + bytes("lengths"),
       npy("6, 2", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}) + bytes("labels") + bytes("lengths")},
      3000, std::bind_front(&ReaderTrials::npy, &trials));
}

}  // namespace
}  // namespace lockstep::testing
