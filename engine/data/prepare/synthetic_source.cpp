// The built-in workloads of sequences: fresh samples at every step, made on the device.
#include <fmt/format.h>

#include <algorithm>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/plural.hpp"
#include "kernels/synthetic/synthetic.hpp"
#include "kernels/waves/waves.hpp"

namespace lockstep {
namespace {

class SyntheticSource : public SampleSource {
 public:
  SyntheticSource(const SyntheticOptions& options, int batch, bool target_per_step, std::uint64_t seed)
      : key_(seed, RandomUse::data), options_(options), batch_(batch), target_per_step_(target_per_step), seed_(seed) {}

  DataShape shape() const override {
    const int longest = options_.lengths == LengthPattern::ramp ? batch_ : options_.max_length;
    return {Task::regress, options_.inputs, options_.outputs, target_per_step_, longest};
  }
  Index steps_per_epoch() const override { return 0; }
  std::vector<Sample> draw(Index step) override {
    return patterned_samples(options_.lengths, batch_, options_.max_length, step * batch_, {seed_, RandomUse::lengths});
  }
  bool fills_on_device() const override { return true; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    launch(SyntheticBatch{layout, key_, inputs, targets, target_per_step_}, stream);
  }

 protected:
  RandomKey key_;

 private:
  SyntheticOptions options_;
  int batch_;
  bool target_per_step_;
  std::uint64_t seed_;
};

// Its samples and their lengths are those of the LSTM's workload; only the values differ.
class WaveSource final : public SyntheticSource {
 public:
  using SyntheticSource::SyntheticSource;

  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    launch(WaveBatch{layout, key_, inputs, targets}, stream);
  }
};

}  // namespace

SequenceData built_in_sequences(const DataOptions& options) {
  auto source =
      std::make_unique<SyntheticSource>(options.built_in, options.batch, options.target_per_step, options.seed);
  const std::vector<Sample> first = source->draw(0);
  const auto [shortest, longest] = std::ranges::minmax(first, {}, &Sample::length);
  const std::string lengths = options.built_in.lengths == LengthPattern::random
                                  ? fmt::format("random lengths up to {}", options.built_in.max_length)
                                  : fmt::format("lengths {} to {}", shortest.length, longest.length);
  return {.train = std::move(source),
          .descriptions = {fmt::format("built-in workload: {} inputs, {} outputs, {}, fresh at each step",
                                       options.built_in.inputs, options.built_in.outputs, lengths)}};
}

SequenceData built_in_waves(const DataOptions& options) {
  SyntheticOptions sizes = options.built_in;
  sizes.outputs = sizes.inputs;
  auto source = std::make_unique<WaveSource>(sizes, options.batch, true, options.seed);
  const auto [shortest, longest] = std::ranges::minmax(source->draw(0), {}, &Sample::length);
  const std::string lengths = sizes.lengths == LengthPattern::random ? fmt::format("up to {}", sizes.max_length)
                              : shortest.length == longest.length
                                  ? std::to_string(longest.length)
                                  : fmt::format("{} to {}", shortest.length, longest.length);
  return {.train = std::move(source),
          .descriptions = {fmt::format("built-in workload: noisy waves, {}, {} steps, fresh at each step",
                                       counted(sizes.inputs, "channel"), lengths)}};
}

}  // namespace lockstep
