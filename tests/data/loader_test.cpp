// A batch has the same bits whether the host cuts it out, or the device gathers it from streamed or resident rows.
#include "engine/data/feed/loader.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/data/feed/row_runs.hpp"
#include "engine/data/prepare/sequence_data.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Lt;

// Id i has 20 + 3 i rows. The target `same` is the same in all of them.
std::string table_text(int ids, int channels) {
  std::string text = "id,y,same";
  for (int channel = 0; channel < channels; ++channel) text += fmt::format(",x{}", channel);
  const RandomKey key(1, RandomUse::data);
  std::uint32_t drawn = 0;
  for (int id = 0; id < ids; ++id) {
    for (int row = 0; row < 20 + 3 * id; ++row) {
      text += fmt::format("\n{},{},{}", id, key.symmetric(drawn++), id * id);
      for (int channel = 0; channel < channels; ++channel) text += fmt::format(",{}", 50 * key.uniform(drawn++));
    }
  }
  return text + "\n";
}

class Loading : public DeviceTest, public ::testing::WithParamInterface<DeviceKind> {
 protected:
  struct Delivered {
    std::vector<std::string> values;  // the inputs, then the targets, of each micro-batch
    std::vector<std::size_t> copied_bytes;
  };

  void SetUp() override {
    open(GetParam());
    if (IsSkipped()) return;
    copy_ = device_->make_stream(StreamRole::copy);
    memory_.emplace(*device_, device_->memory());
    pinned_.emplace(*device_, device_->pinned_memory());
  }

  void TearDown() override {
    if (copy_) copy_->synchronize();
  }

  DataOptions table(int channels, const std::string& target, int window) const {
    return {.train = folder_.write("t.csv", table_text(6, channels)),
            .batch = 16,
            .window = window,
            .table = {.id = {"id"}, .target = {target}, .drop = {target == "y" ? "same" : "y"}}};
  }

  Delivered deliver(SampleSource& source, ResidentTables& tables, const LoaderPlan& plan) {
    SpanRecorder spans(*device_, *stream_);
    Loader loader(source, {*device_, *memory_, *pinned_, *stream_, *copy_, spans, tables}, plan);
    Delivered delivered;
    for (Index step = plan.first_step; step < plan.steps; ++step) {
      const StepBatches batches = loader.next();
      delivered.copied_bytes.push_back(batches.work.copied_bytes);
      for (const Batch& batch : batches.micro_batches) {
        for (const Matrix& matrix : {batch.inputs, batch.targets}) {
          std::string& bytes = delivered.values.emplace_back(matrix.bytes(), ' ');
          stream_->copy(bytes.data(), matrix.data, bytes.size());
          stream_->synchronize();
        }
      }
    }
    return delivered;
  }

  Delivered deliver(SampleSource& source, const ResidenceOptions& options, const LoaderPlan& plan) {
    ResidentTables tables(*memory_, *stream_, options);
    return deliver(source, tables, plan);
  }

  void expect_the_same_bits(const DataOptions& options) {
    const SequenceData data = load_sequence_data(options);
    for (const DType type : {DType::f32, DType::bf16, DType::f16}) {
      for (const auto& [ranks, passes] : {std::pair{1, 1}, {3, 2}}) {
        const LoaderPlan plan{.first_step = 1,
                              .steps = data.train->steps_per_epoch() + 3,
                              .rank = ranks - 1,
                              .ranks = ranks,
                              .micro_batches = passes,
                              .input_type = type};
        const Delivered from_host = deliver(*data.train, {.gathers = false}, plan);
        ASSERT_FALSE(from_host.values.empty());
        EXPECT_TRUE(deliver(*data.train, {.most_bytes = 0}, plan).values == from_host.values) << "streamed";
        EXPECT_TRUE(deliver(*data.train, {.most_bytes = kMebibyte}, plan).values == from_host.values) << "resident";
      }
    }
  }

  TemporaryFolder folder_;
  std::unique_ptr<Stream> copy_;
  std::optional<CachingAllocator> memory_;
  std::optional<CachingAllocator> pinned_;
};

TEST_P(Loading, WindowsOfAnyWidthHaveTheSameBitsEveryWay) {
  for (const int channels : {1, 6, 24}) expect_the_same_bits(table(channels, "y", 7));
}

TEST_P(Loading, SoDoTargetsAtEachStep) {
  for (const auto& [target, window] : {std::pair{"y", 7}, {"y", 0}, {"same", 0}}) {
    DataOptions options = table(3, target, window);
    options.target_per_step = true;
    expect_the_same_bits(options);
  }
}

TEST_P(Loading, SoDoLabelsAndAnAutoencodersTargets) {
  DataOptions options{.train = folder_.write("a.ts", sorted_ts_text(30)), .batch = 8};
  expect_the_same_bits(options);
  options.target_per_step = true;
  expect_the_same_bits(options);
  options.needs_targets = false;
  expect_the_same_bits(options);
}

TEST_P(Loading, AStreamedRowTravelsOnceABatchAndAResidentOneNever) {
  DataOptions options = table(64, "y", 20);
  options.batch = 51;  // all windows, which have 1,020 steps in 165 rows
  const SequenceData data = load_sequence_data(options);
  constexpr std::size_t kRowBytes = 64 * sizeof(float);
  constexpr std::size_t kIndexAndTargets = 3000;
  const auto bytes_with = [&](const ResidenceOptions& residence) {
    return static_cast<double>(deliver(*data.train, residence, {.steps = 1}).copied_bytes.front());
  };
  EXPECT_NEAR(bytes_with({.gathers = false}), 1020 * kRowBytes, kIndexAndTargets);
  EXPECT_NEAR(bytes_with({.most_bytes = 160 * kRowBytes}), 165 * kRowBytes, kIndexAndTargets);
  EXPECT_NEAR(bytes_with({.most_bytes = 170 * kRowBytes}), 0, kIndexAndTargets);
}

TEST_P(Loading, AHoldoutSharesItsTrainingSetsUpload) {
  DataOptions options = table(64, "y", 5);
  options.holdout = 0.3;
  const SequenceData data = load_sequence_data(options);
  ResidentTables tables(*memory_, *stream_, {.most_bytes = 170 * 64 * sizeof(float)});  // room for one copy
  for (SampleSource* source : {data.train.get(), data.valid.get(), data.valid.get()})
    EXPECT_THAT(deliver(*source, tables, {.steps = 2}).copied_bytes, Each(Lt(2000U)));
}

TEST_P(Loading, ALargeTableMovesInOnlyOnceAStepHasShownWhatItLeaves) {
  const SequenceData data = load_sequence_data(table(512, "y", 5));  // 330 KiB
  const LoaderPlan plan{.steps = 8};
  const std::vector<std::string> expected = deliver(*data.train, {.gathers = false}, plan).values;
  const auto with_spare = [&](std::size_t bytes) {
    const auto spare_bytes = [&] { return memory_->statistics().reserved_bytes + bytes; };
    return deliver(*data.train, {.spare_bytes = spare_bytes}, plan);
  };
  const Delivered roomy = with_spare(kMebibyte);
  EXPECT_TRUE(roomy.values == expected);
  EXPECT_GT(roomy.copied_bytes.front(), 20'000U);
  EXPECT_LT(roomy.copied_bytes.back(), 2000U);
  EXPECT_GT(with_spare(kMebibyte / 4).copied_bytes.back(), 20'000U);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Loading, ::testing::Values(DeviceKind::cpu));
INSTANTIATE_TEST_SUITE_P(Gpu, Loading, ::testing::Values(DeviceKind::cuda));

TEST(NeededRows, JoinSamplesThatOverlapOrTouch) {
  std::vector<Index> first_rows{50, 10, 12, 11, 17, 50};
  const std::vector lengths{2, 4, 5, 1, 1, 3};
  const NeededRows needed = find_needed_rows(first_rows, lengths.data());
  EXPECT_THAT(first_rows, ElementsAre(8, 0, 2, 1, 7, 8));
  EXPECT_EQ(needed.count, 11);
  EXPECT_THAT(needed.runs, ElementsAre(::testing::FieldsAre(10, 8), ::testing::FieldsAre(50, 3)));
}

struct NumberedRows final : TableRows {
  Index count() const override { return 100'000; }
  void write(Index first, Matrix to) const override {
    require(first + to.rows <= count(), "the rows exist");
    for (Index row = 0; row < to.rows; ++row) *to.at<int>(row) = static_cast<int>(first + row);
  }
};

TEST(NeededRows, AreWrittenInOrderWhereverThreadsDivideThem) {
  constexpr Index kCols = 80;
  std::vector<RowRun> runs{{5, 20'001}, {30'000, 1}, {40'000, 19'999}};
  std::vector<int> values(40'001 * kCols, -1);
  const Matrix to{reinterpret_cast<std::byte*>(values.data()), DType::i32, 40'001, kCols};
  write_runs(NumberedRows(), runs, to);
  Index row = 0;
  for (const RowRun& run : runs) {
    for (Index i = 0; i < run.count; ++i) ASSERT_EQ(*to.at<int>(row++), run.first + i);
  }
  runs.front().first = 99'000;
  EXPECT_THROW(write_runs(NumberedRows(), runs, to), std::logic_error);
}

TEST(Packing, SamplesOfOneLengthKeepTheirOrderHoweverTheyAreSorted) {
  for (const int longest : {3, 3000}) {
    const std::vector<Sample> samples{{0, 1}, {1, longest}, {2, 2}, {3, 1}, {4, longest}};
    const Packing packing(samples);
    EXPECT_THAT(std::vector(packing.index().ids, packing.index().ids + 5), ElementsAre(1, 4, 2, 0, 3));
  }
}

}  // namespace
}  // namespace lockstep::testing
