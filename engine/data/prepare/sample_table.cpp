#include "engine/data/prepare/sample_table.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// A set's inputs or targets: standardised values, or the numbers of classes.
class StoredRows final : public TableRows {
 public:
  StoredRows(std::shared_ptr<const SequenceSet> set, const Rows& rows, const ColumnScaling& scaling)
      : set_(std::move(set)), rows_(rows), scaling_(scaling) {}

  Index count() const override { return rows_.count(); }

  void write(Index first, Matrix to) const override {
    const auto write_piece = [&](Index row, std::span<const float> values) {
      const Matrix piece = to.row_range(row - first, std::ssize(values) / rows_.cols);
      if (to.dtype != DType::i32) return scaling_.apply(values.data(), piece);
      std::ranges::transform(values, piece.at<int>(),
                             [](float label) { return label >= 0 ? static_cast<int>(label) : -1; });
    };
    const Index mapped = std::clamp<Index>(rows_.mapped_count() - first, 0, to.rows);
    rows_.for_each_piece(first, mapped, write_piece);
    rows_.for_each_piece(first + mapped, to.rows - mapped, write_piece);
  }

 private:
  std::shared_ptr<const SequenceSet> set_;  // owns the rows
  const Rows& rows_;
  Standardizer scaling_;
};

// Each row has its own inputs, and then the known ones of each of the rows that it forecasts. They are put together as
// they are needed, since they can be many times the table.
class RowsWithKnownFuture final : public TableRows {
 public:
  RowsWithKnownFuture(std::shared_ptr<const SequenceSet> set, SampleRules rules, const ColumnScaling& scaling)
      : set_(std::move(set)), rules_(std::move(rules)), scaling_(scaling) {}

  Index count() const override { return set_->inputs.count(); }

  void write(Index first, Matrix to) const override {
    const Index cols = set_->inputs.cols;
    const float* const values = set_->inputs.held.begin();
    std::vector<float> wide;
    for (Index row = first; row < first + to.rows; ++row) {
      wide.assign(values + row * cols, values + (row + 1) * cols);
      for (Index lead = 1; lead <= rules_.horizon; ++lead) {
        const Index later = std::min(row + lead, count() - 1);  // no sample has the rows that this cuts short
        for (const Index col : rules_.known_inputs) wide.push_back(values[later * cols + col]);
      }
      scaling_.apply(wide.data(), to.row_range(row - first, 1));
    }
  }

 private:
  std::shared_ptr<const SequenceSet> set_;
  SampleRules rules_;
  Standardizer scaling_;
};

// Row t has, lead by lead, how far each target is from its last known value at t.
class ChangeRows final : public TableRows {
 public:
  ChangeRows(std::shared_ptr<const SequenceSet> set, SampleRules rules, std::vector<float> deviations)
      : set_(std::move(set)), rules_(std::move(rules)), deviations_(std::move(deviations)) {}

  Index count() const override { return set_->targets.count(); }

  void write(Index first, Matrix to) const override {
    const Index rows = count();
    const Index targets = set_->targets.cols;
    for (Index row = first; row < first + to.rows; ++row) {
      float* const written = to.at<float>(row - first);
      for (Index target = 0; target < targets; ++target) {
        const double last = last_known_value(*set_, rules_, row, target);
        for (Index lead = 1; lead <= rules_.horizon; ++lead) {
          const float value = row + lead < rows ? set_->targets.held[(row + lead) * targets + target] : NAN;
          written[(lead - 1) * targets + target] = static_cast<float>((value - last) / deviations_[target]);
        }
      }
    }
  }

 private:
  std::shared_ptr<const SequenceSet> set_;
  SampleRules rules_;
  std::vector<float> deviations_;
};

// Adds the weights of each row's sequence after its targets.
class WeightedRows final : public TableRows {
 public:
  WeightedRows(std::shared_ptr<const TableRows> targets, const SequenceSet& set, std::vector<float> weights)
      : targets_(std::move(targets)), cols_(set.targets.cols), sequences_(set.sequences), weights_(std::move(weights)) {
    std::ranges::sort(sequences_, {}, &RowRange::first);
  }

  Index count() const override { return targets_->count(); }

  void write(Index first, Matrix to) const override {
    targets_->write(first, to.col_range(0, to.cols - cols_));
    for (Index row = 0; row < to.rows; ++row) {
      const auto after = std::ranges::upper_bound(sequences_, first + row, {}, &RowRange::first);
      const Index sequence = (after == sequences_.begin() ? after : after - 1)->sequence;
      std::copy_n(&weights_[sequence * cols_], cols_, to.at<float>(row, to.cols - cols_));
    }
  }

 private:
  std::shared_ptr<const TableRows> targets_;
  Index cols_;
  std::vector<RowRange> sequences_;
  std::vector<float> weights_;
};

}  // namespace

SampleTable make_sample_table(const std::shared_ptr<const SequenceSet>& set, BatchTargets targets,
                              const DataShape& shape, const Normalization& normalization, const SampleRules& rules,
                              std::vector<float> weights) {
  SampleTable table{std::make_shared<StoredRows>(set, set->inputs, normalization.inputs)};
  if (!rules.known_inputs.empty())
    table.inputs = std::make_shared<RowsWithKnownFuture>(set, rules, normalization.inputs);
  if (targets == BatchTargets::none) return table;
  if (targets == BatchTargets::inputs) return {table.inputs, table.inputs, true};

  table.targets = std::make_shared<StoredRows>(set, set->targets, normalization.targets);
  if (rules.horizon > 0) table.targets = std::make_shared<ChangeRows>(set, rules, normalization.targets.deviation);
  if (!weights.empty()) table.targets = std::make_shared<WeightedRows>(table.targets, *set, std::move(weights));
  table.targets_by_step = shape.target_per_step && set->targets_by_step;
  return table;
}

}  // namespace lockstep
