#include "engine/data/prepare/stored_source.hpp"

namespace lockstep {

StoredSource::StoredSource(SampleList samples, DataShape shape, BatchTargets targets,
                           const Normalization& normalization, int batch, std::optional<RandomKey> shuffle)
    : samples_(std::move(samples)),
      shape_(shape),
      targets_(targets),
      input_scaling_(normalization.inputs),
      target_scaling_(normalization.targets),
      order_(samples_.size(), batch, shuffle) {
  require(shape.inputs == samples_.set().inputs.cols && shape.inputs == std::ssize(normalization.inputs.mean),
          "the samples, their shape and their scaling have the same channels");
  shape_.longest = samples_.longest();
}

std::vector<Sample> StoredSource::draw(Index step) {
  std::vector<Sample> drawn;
  for (const Index id : order_.at(step)) {
    drawn.push_back({id, samples_.window() > 0 ? samples_.window() : static_cast<int>(samples_[id].length)});
  }
  return drawn;
}

void StoredSource::fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const {
  stream.call([this, index = layout.host, inputs, targets] {
    std::vector<float> scratch;
    for (int slot = 0; slot < index.sequences; ++slot) {
      const RowRange sample = samples_[index.ids[slot]];
      write_inputs(index, slot, sample, inputs, scratch);
      if (targets_ == BatchTargets::inputs) write_inputs(index, slot, sample, targets, scratch);
      if (targets_ == BatchTargets::from_set) write_targets(index, slot, sample, targets, scratch);
    }
  });
}

void StoredSource::write_inputs(const PackedIndex& index, int slot, const RowRange& sample, Matrix to,
                                std::vector<float>& scratch) const {
  const float* row = samples_.set().inputs.read(sample.first, sample.length, scratch).data();
  for (int step = 0; step < sample.length; ++step, row += shape_.inputs) {
    input_scaling_.apply(row, to, index.row(slot, step));
  }
}

void StoredSource::write_targets(const PackedIndex& index, int slot, const RowRange& sample, Matrix to,
                                 std::vector<float>& scratch) const {
  const SequenceSet& set = samples_.set();
  const bool each_its_own = shape_.target_per_step && set.targets_by_step;
  const float* row = each_its_own ? set.targets.read(sample.first, sample.length, scratch).data()
                                  : set.targets.read(set.target_row(sample), 1, scratch).data();
  // A slot is also the row of its sequence's first step.
  for (int step = 0; step < (shape_.target_per_step ? sample.length : 1); ++step) {
    if (shape_.task == Task::classify) {
      *to.at<int>(index.row(slot, step)) = static_cast<int>(*row);
    } else {
      target_scaling_.apply(row, to, index.row(slot, step));
    }
    if (each_its_own) row += set.targets.cols;
  }
}

}  // namespace lockstep
