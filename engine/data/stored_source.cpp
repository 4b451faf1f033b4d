#include "engine/data/stored_source.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {

StoredSource::StoredSource(SequenceSet set, int batch, bool target_per_step, std::optional<RandomKey> shuffle)
    : set_(std::move(set)), batch_(batch), target_per_step_(target_per_step), shuffle_(shuffle), order_(set_.size()) {
  require(set_.size() > 0 && batch > 0, "a source has samples, and so has a batch");
  longest_ = set_.length_range().second;
}

DataShape StoredSource::shape() const {
  const Index outputs = set_.task == Task::classify ? std::ssize(set_.classes) : set_.target_cols;
  return {set_.task, set_.channels, outputs, target_per_step_, longest_};
}

std::vector<Sample> StoredSource::draw(Index step) {
  order_for(step / steps_per_epoch());
  const Index first = step % steps_per_epoch() * batch_;
  std::vector<Sample> samples;
  for (Index place = first; place < std::min(first + batch_, set_.size()); ++place) {
    samples.push_back({order_[place], set_.length(order_[place])});
  }
  return samples;
}

// Fisher-Yates by hand, because std::shuffle may differ between the libraries of two machines in one job.
void StoredSource::order_for(Index epoch) {
  if (epoch == ordered_epoch_) return;
  ordered_epoch_ = epoch;
  std::iota(order_.begin(), order_.end(), 0);
  if (!shuffle_) return;
  const RandomKey key = shuffle_->child(epoch);
  for (std::size_t last = order_.size() - 1; last > 0; --last) {
    std::swap(order_[last], order_[key.child(last).below(last + 1)]);
  }
}

void StoredSource::fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const {
  stream.call([this, index = layout.host, inputs, targets] {
    for (int slot = 0; slot < index.sequences; ++slot) {
      const Index sequence = index.ids[slot];
      if (!target_per_step_) write_target(sequence, targets, slot);
      for (int step = 0; step < index.lengths[slot]; ++step) {
        const int row = index.row(slot, step);
        if (inputs.dtype == DType::bf16) {
          std::ranges::transform(set_.step(sequence, step), inputs.at<BFloat16>(row), BFloat16::from);
        } else {
          std::ranges::copy(set_.step(sequence, step), inputs.at<float>(row));
        }
        if (target_per_step_) write_target(sequence, targets, row);
      }
    }
  });
}

void StoredSource::write_target(Index sequence, Matrix targets, Index row) const {
  if (set_.task == Task::classify) {
    *targets.at<int>(row) = set_.labels[sequence];
  } else {
    std::copy_n(&set_.targets[sequence * set_.target_cols], set_.target_cols, targets.at<float>(row));
  }
}

}  // namespace lockstep
