#include "engine/data/prepare/stored_source.hpp"

#include <algorithm>
#include <cstring>

namespace lockstep {
namespace {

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

StoredSource::StoredSource(SampleList samples, DataShape shape, SampleTable table, int batch,
                           std::optional<RandomKey> shuffle)
    : samples_(std::move(samples)),
      shape_(std::move(shape)),
      table_(std::move(table)),
      order_(samples_.size(), batch, shuffle) {
  shape_.longest = samples_.longest();
  shape_.mean_over_longest = samples_.mean_length() / samples_.longest();
}

Index StoredSource::count_targets(std::span<const Sample> samples) const {
  if (!shape_.has_missing_targets) return SampleSource::count_targets(samples);
  Index count = 0;
  for (const Sample& sample : samples) {
    const RowRange rows = samples_.target_rows(samples_[sample.id], shape_.target_per_step);
    count += count_known_targets(samples_.set().targets, rows.first, rows.length);
  }
  return count;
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
