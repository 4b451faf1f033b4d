// From a file to each rank's share of a step.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "engine/data/feed/sharding.hpp"
#include "engine/data/prepare/sequence_data.hpp"
#include "engine/data/prepare/stored_source.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Index tokens_of(const std::vector<Sample>& samples) {
  Index tokens = 0;
  for (const Sample& sample : samples) tokens += sample.length;
  return tokens;
}

TEST(Sharding, BalancesWorkNotCounts) {
  const std::vector<Sample> samples{{0, 10}, {1, 10}, {2, 40}, {3, 10}, {4, 10}};
  const auto shares = split_by_work(samples, 2);
  EXPECT_EQ(shares[0].size(), 1U);
  EXPECT_EQ(tokens_of(shares[0]), 40);
  EXPECT_EQ(tokens_of(shares[1]), 40);
}

TEST(Sharding, TheReferenceBatchSplitsWithinOnePercent) {
  for (const int ranks : {2, 3, 4, 8}) {
    for (const auto& share : split_by_work(patterned_samples(LengthPattern::mixed, 64, 245, 0, {}), ranks)) {
      EXPECT_NEAR(static_cast<double>(tokens_of(share) * ranks), 8480, 85) << ranks;
    }
  }
}

TEST(Batches, ASortedFileIsShuffledGloballyAndEachEpochHasEverySampleOnce) {
  const TemporaryFolder folder;
  const SequenceData data = load_sequence_data({.train = folder.write("a.ts", sorted_ts_text(100)), .batch = 32});
  ASSERT_EQ(data.train->steps_per_epoch(), 4);
  std::vector<std::vector<Index>> epochs(2);
  for (Index step = 0; step < 8; ++step) {
    for (const Sample& sample : data.train->draw(step)) epochs[step / 4].push_back(sample.id);
  }
  for (const std::vector<Index>& epoch : epochs) {
    EXPECT_EQ(epoch.size(), 100U);
    EXPECT_EQ(std::set(epoch.begin(), epoch.end()).size(), 100U);
    std::set<Index> labels_of_first_batch;
    for (int i = 0; i < 32; ++i) labels_of_first_batch.insert(3 * epoch[i] / 100);
    EXPECT_EQ(labels_of_first_batch.size(), 3U);
  }
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(data.train->draw(0).front().id, epochs[0].front()) << "a step's batch depends on its number alone";
}

TEST(Normalization, AConstantColumnBecomesZerosAndAnOffsetDoesNotHideVariance) {
  std::vector<float> rows{0.1F, 1e7F, 0.1F, 1e7F + 2, 0.1F, 1e7F, 0.1F, 1e7F + 2};
  ColumnStatistics statistics(2);
  statistics.add(rows);
  const Matrix matrix{reinterpret_cast<std::byte*>(rows.data()), DType::f32, std::ssize(rows) / 2, 2};
  Standardizer(statistics.scaling()).apply(rows.data(), matrix);
  EXPECT_THAT(rows, ElementsAre(0, -1, 0, 1, 0, -1, 0, 1));
}

TEST(Batches, ValidationUsesTheTrainingSetsScalingAndClassNumbers) {
  const TemporaryFolder folder;
  const SequenceData data =
      load_sequence_data({.train = folder.write("a.ts", "@classLabel true x y\n@data\n0:x\n4:y\n"),
                          .valid = folder.write("b.ts", "@classLabel true y x\n@data\n8:y\n")});
  const Packing packing(data.valid->draw(0));
  float input = 0;
  int label = 0;
  const auto device = open_cpu_device(1);
  data.valid->fill({packing.index(), packing.index()}, {reinterpret_cast<std::byte*>(&input), DType::f32, 1, 1},
                   {reinterpret_cast<std::byte*>(&label), DType::i32, 1, 1}, *device->make_stream(StreamRole::compute));
  EXPECT_EQ(input, 3);
  EXPECT_EQ(label, 1);
}

// The input of id i at time t is 100 i + t, and the target is its negative.
DataOptions counting_table(const TemporaryFolder& folder, int ids, int steps, bool backwards = false) {
  std::string text = "id,time,x,y\n";
  for (int count = 0; count < ids * steps; ++count) {
    const int row = backwards ? ids * steps - 1 - count : count;
    text += fmt::format("{0},{1},{2},-{2}\n", row % ids, row / ids, 100 * (row % ids) + row / ids);
  }
  return {.train = folder.write("t.csv", text), .normalize = false, .table = {{"id"}, {"time"}, {"y"}}};
}

// Each sample's inputs, then its target.
std::set<std::vector<float>> samples_in(SampleSource& source) {
  std::set<std::vector<float>> samples;
  const auto device = open_cpu_device(1);
  for (Index step = 0; step < source.steps_per_epoch(); ++step) {
    for (const Sample& sample : source.draw(step)) {
      const Packing packing(std::vector{sample});
      std::vector<float> values(sample.length + 1);
      source.fill({packing.index(), packing.index()},
                  {reinterpret_cast<std::byte*>(values.data()), DType::f32, sample.length, 1},
                  {reinterpret_cast<std::byte*>(&values.back()), DType::f32, 1, 1},
                  *device->make_stream(StreamRole::compute));
      EXPECT_TRUE(samples.insert(values).second);
    }
  }
  return samples;
}

TEST(Windows, AreEveryRunOfOneIdsRowsWithTheLastOnesTarget) {
  const TemporaryFolder folder;
  DataOptions options = counting_table(folder, 2, 4);
  options.window = 3;
  const SequenceData data = load_sequence_data(options);
  EXPECT_THAT(samples_in(*data.train), ElementsAre(ElementsAre(0, 1, 2, -2), ElementsAre(1, 2, 3, -3),
                                                   ElementsAre(100, 101, 102, -102), ElementsAre(101, 102, 103, -103)));
  EXPECT_EQ(dynamic_cast<const StoredSource&>(*data.train).samples().set().inputs.count(), 8) << "no row is copied";
  EXPECT_EQ(data.train->origin_of(3).name, "id 1 (t.csv:9)");
  EXPECT_EQ(data.descriptions[0], "t.csv: 2 sequences of 4 steps, 4 windows of 3, 1 channel, regression");
  options.window = 5;
  EXPECT_THAT(input_error_of([&] { load_sequence_data(options); }), HasSubstr("the longest sequence has 4"));
}

TEST(Batches, ASourceSaysHowUnevenItsLengthsAre) {
  const TemporaryFolder folder;
  DataOptions options{.train = folder.write("a.ts", "@classLabel true a b\n@data\n1,2,3,4,5:a\n1,2:b\n3,4:a\n")};
  EXPECT_DOUBLE_EQ(load_sequence_data(options).shape().mean_over_longest, 3.0 / 5);
  options.window = 2;
  EXPECT_DOUBLE_EQ(load_sequence_data(options).shape().mean_over_longest, 1);
  for (const LengthPattern pattern : {LengthPattern::ramp, LengthPattern::mixed, LengthPattern::full}) {
    const SequenceData data = load_sequence_data({.built_in = {.lengths = pattern}, .batch = 64});
    EXPECT_NEAR(data.shape().mean_over_longest * 64 * data.shape().longest, tokens_of(data.train->draw(0)), 1);
  }
}

TEST(Holdout, TakesWholeIdsWhateverTheOrderOfTheRows) {
  const TemporaryFolder folder;
  const auto held_out = [&](bool backwards, std::uint64_t seed) {
    DataOptions options = counting_table(folder, 20, 4, backwards);
    options.window = 2;
    options.holdout = 0.25;
    options.seed = seed;
    const SequenceData data = load_sequence_data(options);
    std::set<int> ids;
    for (const auto& sample : samples_in(*data.valid)) ids.insert(static_cast<int>(sample[0]) / 100);
    EXPECT_EQ(ids.size(), 5U);
    EXPECT_EQ(samples_in(*data.train).size(), 15U * 3);
    for (const auto& sample : samples_in(*data.train)) EXPECT_FALSE(ids.contains(static_cast<int>(sample[0]) / 100));
    return std::pair(ids, data.fingerprint);
  };
  EXPECT_EQ(held_out(false, 0), held_out(true, 0));
  EXPECT_NE(held_out(false, 0).first, held_out(false, 1).first);
}

TEST(Holdout, OfOneSequenceIsItsEndAndPlaysNoPartInTheScaling) {
  const TemporaryFolder folder;
  DataOptions options = counting_table(folder, 1, 10);
  options.window = 3;
  options.holdout = 0.3;
  EXPECT_THAT(samples_in(*load_sequence_data(options).valid), ElementsAre(ElementsAre(7, 8, 9, -9)));
  options.normalize = true;
  EXPECT_THAT(load_sequence_data(options).normalization.inputs.mean, ElementsAre(3));
}

TEST(Batches, AChannelThatFp32MakesConstantIsPointedOut) {
  const TemporaryFolder folder;
  const auto train = folder.write("a.ts", "@classLabel true x y\n@data\n1,2:1700000001,1700000002:x\n");
  EXPECT_THAT(load_sequence_data({.train = train}).notes, ElementsAre(HasSubstr("channel 2.")));
}

TEST(Batches, AValidationFileOfAnotherKindIsRejected) {
  const TemporaryFolder folder;
  const auto error_with = [&](const std::string& valid) {
    return input_error_of([&] {
      load_sequence_data(
          {.train = folder.write("a.ts", "@classLabel true x\n@data\n1:x\n"), .valid = folder.write("b.ts", valid)});
    });
  };
  EXPECT_THAT(error_with("@classLabel true x\n@data\n1:2:x\n"), HasSubstr("it has 2 channels, not 1"));
  EXPECT_THAT(error_with("@classLabel true z\n@data\n1:z\n"), HasSubstr("only it has the class \"z\""));
  EXPECT_THAT(error_with("@targetLabel true\n@data\n1:2\n"), HasSubstr("numeric targets"));
}

}  // namespace
}  // namespace lockstep::testing
