#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/epoch_order.hpp"
#include "engine/data/prepare/samples.hpp"

namespace lockstep {

enum class BatchTargets {
  from_set,  // if the model wants one for each step but the set has one for each sequence, it is repeated
  inputs,    // for an autoencoder
  none,      // for a prediction; they are left undefined
};

// Goes through samples epoch by epoch, and standardises them as it fills a batch.
class StoredSource final : public SampleSource {
 public:
  // `shape.longest` is taken from the samples. Without a `shuffle` key the order is the list's.
  StoredSource(SampleList samples, DataShape shape, BatchTargets targets, const Normalization& normalization, int batch,
               std::optional<RandomKey> shuffle);
  // Other samples of the same set, in the list's order. The two share their table, so a device holds it once.
  StoredSource(SampleList samples, const StoredSource& same_set, int batch);

  const SampleList& samples() const { return samples_; }
  BatchTargets targets() const { return targets_; }

  DataShape shape() const override { return shape_; }
  Index steps_per_epoch() const override { return order_.steps_per_epoch(); }
  std::vector<Sample> draw(Index step) override;
  SampleOrigin origin_of(Index id) const override { return samples_.origin_of(id); }
  bool fills_on_device() const override { return false; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override;
  const SampleTable* table() const override { return &table_; }
  FirstRows first_rows(Index id) const override;

 private:
  SampleList samples_;
  DataShape shape_;
  BatchTargets targets_;
  SampleTable table_;
  EpochOrder order_;
};

}  // namespace lockstep
