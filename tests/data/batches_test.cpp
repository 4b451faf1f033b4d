// From a file to each rank's share of a step.
#include <gmock/gmock.h>

#include <set>

#include "engine/data/sequence_data.hpp"
#include "engine/data/sharding.hpp"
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
  ColumnScaling::measure(rows, 2).apply(rows);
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

TEST(Batches, AChannelThatFp32MakesConstantIsPointedOut) {
  const TemporaryFolder folder;
  const auto train = folder.write("a.ts", "@classLabel true x\n@data\n1,2:1700000001,1700000002:x\n");
  EXPECT_THAT(load_sequence_data({.train = train}).notes, ElementsAre(HasSubstr("channel 2.")));
}

TEST(Batches, AValidationFileOfAnotherKindIsRefused) {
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
