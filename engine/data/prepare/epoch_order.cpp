#include "engine/data/prepare/epoch_order.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

EpochOrder::EpochOrder(Index samples, int batch, std::optional<RandomKey> shuffle)
    : samples_(samples), batch_(batch), shuffle_(shuffle) {
  require(samples > 0 && batch > 0, "a source has samples, and so has a batch");
}

std::vector<Index> EpochOrder::at(Index step) {
  const Index first = step % steps_per_epoch() * batch_;
  if (shuffle_) shuffle_for(step / steps_per_epoch());
  std::vector<Index> ids(std::min(batch_, samples_ - first));
  for (Index at = 0; at < std::ssize(ids); ++at) ids[at] = shuffle_ ? shuffled_[first + at] : first + at;
  return ids;
}

// Fisher-Yates by hand, because std::shuffle may differ between the libraries of two machines in one job.
void EpochOrder::shuffle_for(Index epoch) {
  if (epoch == shuffled_epoch_) return;
  shuffled_epoch_ = epoch;
  shuffled_.resize(samples_);
  std::iota(shuffled_.begin(), shuffled_.end(), Index{0});
  const RandomKey key = shuffle_->child(epoch);
  for (std::size_t last = shuffled_.size() - 1; last > 0; --last) {
    std::swap(shuffled_[last], shuffled_[key.child(last).below(last + 1)]);
  }
}

}  // namespace lockstep
