#pragma once

#include <optional>
#include <vector>

#include "kernels/runtime/random.hpp"

namespace lockstep {

// Which samples of a set each step takes. The last batch of an epoch is short if the set does not divide.
class EpochOrder {
 public:
  // Without a `shuffle` key the order is the set's own.
  EpochOrder(Index samples, int batch, std::optional<RandomKey> shuffle);

  Index steps_per_epoch() const { return ceil_div(samples_, batch_); }
  std::vector<Index> at(Index step);

 private:
  void shuffle_for(Index epoch);

  Index samples_;
  Index batch_;
  std::optional<RandomKey> shuffle_;
  Index shuffled_epoch_ = -1;
  std::vector<Index> shuffled_;  // takes 8 bytes a sample, so it is made only when it is needed
};

}  // namespace lockstep
