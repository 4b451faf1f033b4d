#include "engine/data/prepare/stored_source.hpp"

#include <algorithm>
#include <cstring>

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
      // A row that no sample uses may have no class.
      std::ranges::transform(values, piece.at<int>(),
                             [](float label) { return label >= 0 ? static_cast<int>(label) : 0; });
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

SampleTable table_of(const std::shared_ptr<const SequenceSet>& set, const DataShape& shape, BatchTargets targets,
                     const Normalization& normalization) {
  const auto inputs = std::make_shared<StoredRows>(set, set->inputs, normalization.inputs);
  if (targets == BatchTargets::none) return {inputs};
  if (targets == BatchTargets::inputs) return {inputs, inputs, true};
  return {inputs, std::make_shared<StoredRows>(set, set->targets, normalization.targets),
          shape.target_per_step && set->targets_by_step};
}

// Writes one sample's part of a matrix that has a row a token or a row a slot.
void write_sample(const TableRows& rows, Index first, bool by_step, const PackedIndex& index, int slot, Matrix to,
                  std::vector<std::byte>& scratch) {
  const int steps = to.rows == index.tokens ? index.lengths[slot] : 1;
  if (steps == 1) return rows.write(first, to.row_range(slot, 1));  // a slot is also the row of its first step
  const std::size_t row_bytes = to.cols * size_of(to.dtype);
  scratch.resize(std::max(scratch.size(), steps * row_bytes));
  rows.write(first, {scratch.data(), to.dtype, by_step ? steps : 1, to.cols});
  for (int step = 0; step < steps; ++step) {
    std::memcpy(to.row_range(index.row(slot, step), 1).data, &scratch[by_step ? step * row_bytes : 0], row_bytes);
  }
}

}  // namespace

StoredSource::StoredSource(SampleList samples, DataShape shape, BatchTargets targets,
                           const Normalization& normalization, int batch, std::optional<RandomKey> shuffle)
    : samples_(std::move(samples)),
      shape_(shape),
      targets_(targets),
      table_(table_of(samples_.shared_set(), shape, targets, normalization)),
      order_(samples_.size(), batch, shuffle) {
  require(shape.inputs == samples_.set().inputs.cols && shape.inputs == std::ssize(normalization.inputs.mean),
          "the samples, their shape and their scaling have the same channels");
  shape_.longest = samples_.longest();
}

StoredSource::StoredSource(SampleList samples, const StoredSource& same_set, int batch)
    : samples_(std::move(samples)),
      shape_(same_set.shape_),
      targets_(same_set.targets_),
      table_(same_set.table_),
      order_(samples_.size(), batch, std::nullopt) {
  require(&samples_.set() == &same_set.samples_.set(), "sources that share a table have one set");
  shape_.longest = samples_.longest();
}

std::vector<Sample> StoredSource::draw(Index step) {
  const std::vector<Index> ids = order_.at(step);
  std::vector<Sample> drawn;
  drawn.reserve(ids.size());
  for (const Index id : ids) {
    drawn.push_back({id, samples_.window() > 0 ? samples_.window() : static_cast<int>(samples_[id].length)});
  }
  return drawn;
}

FirstRows StoredSource::first_rows(Index id) const {
  const RowRange sample = samples_[id];
  return {sample.first, table_.targets_by_step ? sample.first : samples_.set().target_row(sample)};
}

void StoredSource::fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const {
  stream.call([this, index = layout.host, inputs, targets] {
    std::vector<std::byte> scratch;
    for (int slot = 0; slot < index.sequences; ++slot) {
      const FirstRows first = first_rows(index.ids[slot]);
      write_sample(*table_.inputs, first.input, true, index, slot, inputs, scratch);
      if (table_.targets)
        write_sample(*table_.targets, first.target, table_.targets_by_step, index, slot, targets, scratch);
    }
  });
}

}  // namespace lockstep
