#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/runtime/random.hpp"

namespace lockstep {

// Which samples of a set each step takes. The last batch of an epoch is short if the set does not divide.
class EpochOrder {
 public:
  // Without a `shuffle` key the order is the set's own.
  EpochOrder(Index samples, int batch, std::optional<RandomKey> shuffle);

  Index steps_per_epoch() const { return ceil_div(std::ssize(order_), batch_); }
  // Valid until the next call.
  std::span<const Index> at(Index step);

 private:
  void order_for(Index epoch);

  Index batch_;
  std::optional<RandomKey> shuffle_;
  Index ordered_epoch_ = -1;
  std::vector<Index> order_;
};

}  // namespace lockstep
