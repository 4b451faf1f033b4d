#pragma once

#include "engine/data/prepare/epoch_order.hpp"
#include "engine/data/prepare/sample_table.hpp"
#include "engine/data/prepare/samples.hpp"

namespace lockstep {

// Goes through samples epoch by epoch.
class StoredSource final : public SampleSource {
 public:
  // `shape.longest` is taken from the samples. Without a `shuffle` key the order is the list's.
  // Sources of one set may share their table, and a device then holds it once.
  StoredSource(SampleList samples, DataShape shape, SampleTable table, int batch, std::optional<RandomKey> shuffle);

  const SampleList& samples() const { return samples_; }
  bool reconstructs() const { return table_.targets == table_.inputs; }

  DataShape shape() const override { return shape_; }
  Index steps_per_epoch() const override { return order_.steps_per_epoch(); }
  std::vector<Sample> draw(Index step) override;
  SampleOrigin origin_of(Index id) const override { return samples_.origin_of(id); }
  Index count_targets(std::span<const Sample> samples) const override;
  bool fills_on_device() const override { return false; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override;
  const SampleTable* table() const override { return &table_; }
  FirstRows first_rows(Index id) const override;

 private:
  SampleList samples_;
  DataShape shape_;
  SampleTable table_;
  EpochOrder order_;
};

}  // namespace lockstep
