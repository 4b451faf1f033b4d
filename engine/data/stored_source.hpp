#pragma once

#include <optional>

#include "engine/data/sequence_set.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {

// Goes through a data set epoch by epoch. The last batch of an epoch is short if the set does not divide.
class StoredSource final : public SampleSource {
 public:
  // With `target_per_step`, every step has its sequence's target. Without a `shuffle` key the order is the file's.
  StoredSource(SequenceSet set, int batch, bool target_per_step, std::optional<RandomKey> shuffle);

  DataShape shape() const override;
  Index steps_per_epoch() const override { return ceil_div(set_.size(), batch_); }
  std::vector<Sample> draw(Index step) override;
  bool fills_on_device() const override { return false; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override;

 private:
  void order_for(Index epoch);
  void write_target(Index sequence, Matrix targets, Index row) const;

  SequenceSet set_;
  int batch_;
  bool target_per_step_;
  std::optional<RandomKey> shuffle_;
  int longest_ = 0;
  Index ordered_epoch_ = -1;
  std::vector<Index> order_;
};

}  // namespace lockstep
