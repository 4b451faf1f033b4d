#pragma once

#include "engine/data/source.hpp"
#include "kernels/sequence/lengths.hpp"

namespace lockstep {

struct SyntheticOptions {
  Index inputs = 512;
  Index outputs = 512;
  LengthPattern lengths = LengthPattern::ramp;
  int max_length = 245;
};

// The built-in workload: fresh samples at every step, made on the device.
class SyntheticSource : public SampleSource {
 public:
  SyntheticSource(const SyntheticOptions& options, int batch, bool target_per_step, std::uint64_t seed)
      : options_(options), batch_(batch), target_per_step_(target_per_step), seed_(seed) {}

  DataShape shape() const override;
  Index steps_per_epoch() const override { return 0; }
  std::vector<Sample> draw(Index step) override;
  bool fills_on_device() const override { return true; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override;

 private:
  SyntheticOptions options_;
  int batch_;
  bool target_per_step_;
  std::uint64_t seed_;
};

}  // namespace lockstep
