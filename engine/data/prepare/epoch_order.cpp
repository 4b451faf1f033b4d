#include "engine/data/prepare/epoch_order.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

EpochOrder::EpochOrder(Index samples, int batch, std::optional<RandomKey> shuffle)
    : batch_(batch), shuffle_(shuffle), order_(samples) {
  require(samples > 0 && batch > 0, "a source has samples, and so has a batch");
}

std::span<const Index> EpochOrder::at(Index step) {
  order_for(step / steps_per_epoch());
  const Index first = step % steps_per_epoch() * batch_;
  return std::span(order_).subspan(first, std::min(batch_, std::ssize(order_) - first));
}

// Fisher-Yates by hand, because std::shuffle may differ between the libraries of two machines in one job.
void EpochOrder::order_for(Index epoch) {
  if (epoch == ordered_epoch_) return;
  ordered_epoch_ = epoch;
  std::iota(order_.begin(), order_.end(), 0);
  if (!shuffle_) return;
  const RandomKey key = shuffle_->child(epoch);
  for (std::size_t last = order_.size() - 1; last > 0; --last) {
    std::swap(order_[last], order_[key.child(last).below(last + 1)]);
  }
}

}  // namespace lockstep
