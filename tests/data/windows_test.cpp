// Which windows a table gives, and the values that a model gets for them.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/data/prepare/stored_source.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::IsNan;

class TableWindows : public ::testing::Test {
 protected:
  // The columns t and y are the time and the target. Nothing is standardised, unless `options` gets that back.
  SequenceData load(const std::string& text) {
    options_.train = folder_.write("a.csv", text);
    return load_sequence_data(options_);
  }

  // Rows t = 1 to `rows`, in which x = 100 + t and y = t * t.
  static std::string squares(int rows, const std::function<bool(int)>& has_target = nullptr) {
    std::string text = "t,x,y\n";
    for (int t = 1; t <= rows; ++t)
      text += fmt::format("{},{},{}\n", t, 100 + t, !has_target || has_target(t) ? std::to_string(t * t) : "");
    return text;
  }

  static const SampleList& samples_of(const SampleSource& source) {
    return dynamic_cast<const StoredSource&>(source).samples();
  }

  // The time of each window's last row.
  static std::vector<double> ends_of(const SampleSource& source) {
    const SampleList& samples = samples_of(source);
    std::vector<double> ends(samples.size());
    for (Index sample = 0; sample < samples.size(); ++sample)
      ends[sample] = samples.set().moment_of(samples[sample].last());
    return ends;
  }

  static std::vector<float> row_of(const TableRows& rows, Index row, Index cols) {
    std::vector<float> values(cols);
    rows.write(row, {reinterpret_cast<std::byte*>(values.data()), DType::f32, 1, cols});
    return values;
  }
  static std::vector<float> last_inputs(const SampleSource& source, Index sample) {
    return row_of(*source.table()->inputs, samples_of(source)[sample].last(), source.shape().inputs);
  }
  static std::vector<float> targets(const SampleSource& source, Index sample) {
    return row_of(*source.table()->targets, source.first_rows(sample).target, source.shape().target_cols());
  }

  TemporaryFolder folder_;
  DataOptions options_{.shuffle = false,
                       .normalize = false,
                       .window = 3,
                       .table = {.time = {"t"}, .target = {"y"}},
                       .masks_targets = true};
};

TEST_F(TableWindows, AForecastSeesTheTargetsPastAndLearnsItsChange) {
  options_.horizon = 2;
  const SequenceData data = load(squares(7));
  EXPECT_THAT(ends_of(*data.train), ElementsAre(3, 4, 5));
  EXPECT_THAT(last_inputs(*data.train, 1), ElementsAre(104, 16));
  EXPECT_THAT(targets(*data.train, 1), ElementsAre(25 - 16, 36 - 16));
}

TEST_F(TableWindows, AKnownInputIsAlsoGivenForEachLead) {
  options_.horizon = 2;
  options_.table.known = {"x"};
  EXPECT_THAT(last_inputs(*load(squares(7)).train, 1), ElementsAre(104, 16, 105, 106));
}

TEST_F(TableWindows, AMissingTargetIsMaskedButItsInputIsTheLastKnownValue) {
  options_.horizon = 2;
  options_.missing = MissingPolicy::previous;
  const SequenceData data = load(squares(9, [](int t) { return t != 1 && t != 5 && t != 6; }));
  EXPECT_THAT(ends_of(*data.train), ElementsAre(5, 6, 7)) << "row 1 has no known value, and row 4 has none to forecast";
  EXPECT_THAT(last_inputs(*data.train, 0), ElementsAre(105, 16));
  EXPECT_THAT(targets(*data.train, 0), ElementsAre(IsNan(), 49 - 16));
  EXPECT_EQ(data.train->count_targets(data.train->draw(0)), 5);
  EXPECT_THAT(data.notes, Contains(HasSubstr("left out 1 window without a target")));
}

TEST_F(TableWindows, ASplitInTimeKeepsTheTargetsApartAndMeasuresOnlyTheEarlierRows) {
  options_.horizon = 2;
  options_.valid_from = "8";
  options_.normalize = true;
  const SequenceData data = load(squares(10));
  EXPECT_THAT(ends_of(*data.train), ElementsAre(3, 4, 5));
  EXPECT_THAT(ends_of(*data.valid), ElementsAre(7, 8));
  EXPECT_THAT(data.normalization.inputs.mean, ElementsAre(104, 20));
  EXPECT_THAT(data.descriptions, Contains(HasSubstr("1 left out that have targets on both sides")));

  options_.horizon = 0;
  const SequenceData same_step = load(squares(10));
  EXPECT_THAT(ends_of(*same_step.train), ElementsAre(3, 4, 5, 6, 7));
  EXPECT_THAT(ends_of(*same_step.valid), ElementsAre(8, 9, 10));

  options_.valid_from = "2024-01-01";
  EXPECT_THAT(input_error_of([&] { load(squares(10)); }), HasSubstr("a time such as 1"));
  options_.valid_from = "11";
  EXPECT_THAT(input_error_of([&] { load(squares(10)); }), HasSubstr("1 to 10"));
}

TEST_F(TableWindows, SingleRowsAreSplitInTimeWhateverTheirOrder) {
  options_.window = 1;
  options_.valid_from = "3";
  const SequenceData data = load("t,x,y\n4,1,1\n1,2,2\n3,3,3\n2,4,4\n5,5,5\n");
  EXPECT_THAT(ends_of(*data.train), ::testing::UnorderedElementsAre(1, 2));
  EXPECT_THAT(ends_of(*data.valid), ::testing::UnorderedElementsAre(3, 4, 5));
}

TEST_F(TableWindows, NoneSpansAGapUnlessThatIsAllowedOrTheRunBeganSo) {
  const std::string text = squares(5) + "50,1,1\n51,2,2\n52,3,3\n";
  const SequenceData data = load(text);
  EXPECT_THAT(ends_of(*data.train), ElementsAre(3, 4, 5, 52));
  EXPECT_THAT(data.notes, Contains(HasSubstr("left out 2 windows that would span a gap")));

  options_.horizon = 1;
  EXPECT_THAT(ends_of(*load(text).train), ElementsAre(3, 4));
  options_.horizon = 0;
  options_.max_gap = 45;
  EXPECT_EQ(samples_of(*load(text).train).size(), 6);
  options_.max_gap.reset();
  options_.rules_version = 1;
  EXPECT_EQ(samples_of(*load(text).train).size(), 6);
}

TEST_F(TableWindows, RowsWithoutATargetKeepTheirInputs) {
  options_.missing = MissingPolicy::drop;
  const std::string text = squares(8, [](int t) { return t % 4 == 0; });
  const SequenceData windows = load(text);
  EXPECT_THAT(ends_of(*windows.train), ElementsAre(4, 8));
  EXPECT_THAT(windows.notes, Contains(HasSubstr("left out 4 windows without a target")));

  options_.window = 0;
  options_.changing_targets = ChangingTargets::per_step;
  const SequenceData whole = load(text);
  const std::vector<Sample> batch = whole.train->draw(0);
  ASSERT_EQ(batch.size(), 1U);
  EXPECT_EQ(batch.front().length, 8);
  EXPECT_EQ(whole.train->count_targets(batch), 2);
}

TEST_F(TableWindows, OnlyTheTrainingRowsGiveCategories) {
  options_.window = 2;
  options_.valid_from = "4";
  options_.table.categorical = {"wind"};
  const SequenceData data = load("t,wind,y\n1,west,1\n2,east,2\n3,west,3\n4,calm,4\n5,east,5\n");
  EXPECT_THAT(last_inputs(*data.train, 1), ElementsAre(0, 1));
  EXPECT_THAT(last_inputs(*data.valid, 0), ElementsAre(0, 0));
  EXPECT_THAT(last_inputs(*data.valid, 1), ElementsAre(1, 0));
  EXPECT_THAT(data.notes, Contains(HasSubstr("calm")));
}

TEST_F(TableWindows, TheCalendarHasThePeriodsThatTheTrainingRowsGoThrough) {
  options_.calendar = true;
  std::string text = "t,x,y\n";
  for (int row = 0; row < 4 * 8; ++row)
    text += fmt::format("2024-07-{:02} {:02}:00,{},1\n", 1 + row / 4, row % 4 * 6, row);
  const auto near = [](float value) { return FloatNear(value, 1e-6F); };
  // 2 July 2024 was a Tuesday, and 06:00 is a quarter of the day.
  EXPECT_THAT(last_inputs(*load(text).train, 3), ElementsAre(5, near(1), near(0), 0, 0, 1, 0, 0, 0, 0));
}

TEST_F(TableWindows, TheNseLossWeighsAQuietSeriesMore) {
  options_.window = 1;
  options_.loss = LossKind::nse;
  options_.table.id = {"id"};
  const SequenceData data = load("id,t,x,y\na,1,1,-1\na,2,2,1\nb,1,1,-7\nb,2,2,7\n");
  // The deviations are 1 and 7, and over all 5.
  EXPECT_FLOAT_EQ(targets(*data.train, 0).back(), 1 / (1.5F * 1.5F));
  EXPECT_FLOAT_EQ(targets(*data.train, 2).back(), 1 / (7.5F * 7.5F));
}

TEST_F(TableWindows, SeriesThatShareTheirTimesNeedAnId) {
  options_.horizon = 1;
  std::string text = "t,x,y\n";
  for (int row = 0; row < 20; ++row) text += fmt::format("{},{},{}\n", row / 2, row, row);
  EXPECT_THAT(input_error_of([&] { load(text); }), HasSubstr(fmt::format("{}", setting::kId)));
}

}  // namespace
}  // namespace lockstep::testing
