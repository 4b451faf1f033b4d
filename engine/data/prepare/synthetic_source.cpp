// The built-in workloads of sequences: fresh samples at every step, made on the device.
#include <fmt/format.h>

#include <algorithm>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/plural.hpp"
#include "kernels/synthetic/synthetic.hpp"
#include "kernels/synthetic/waves.hpp"

namespace lockstep {
namespace {

enum class BuiltIn { random, waves };

class SyntheticSource final : public SampleSource {
 public:
  SyntheticSource(DataOptions options, BuiltIn kind) : options_(std::move(options)), kind_(kind) {}

  DataShape shape() const override {
    const SyntheticOptions& sizes = options_.built_in;
    const int longest = sizes.lengths == LengthPattern::ramp ? options_.batch : sizes.max_length;
    const bool waves = kind_ == BuiltIn::waves;
    return {.inputs = sizes.inputs,
            .outputs = waves ? sizes.inputs : sizes.outputs,
            .target_per_step = waves || options_.target_per_step,
            .longest = longest,
            .mean_over_longest = mean_length(sizes.lengths, options_.batch, sizes.max_length) / longest};
  }
  Index steps_per_epoch() const override { return 0; }
  std::vector<Sample> draw(Index step) override {
    return patterned_samples(options_.built_in.lengths, options_.batch, options_.built_in.max_length,
                             step * options_.batch, {options_.seed, RandomUse::lengths});
  }
  bool fills_on_device() const override { return true; }
  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    const RandomKey key(options_.seed, RandomUse::data);
    if (kind_ == BuiltIn::waves) return launch(WaveBatch{layout, key, inputs, targets}, stream);
    launch(SyntheticBatch{layout, key, inputs, targets, options_.target_per_step}, stream);
  }

 private:
  DataOptions options_;
  BuiltIn kind_;
};

}  // namespace

SequenceData built_in_sequences(const DataOptions& options) {
  auto source = std::make_unique<SyntheticSource>(options, BuiltIn::random);
  const auto [shortest, longest] = std::ranges::minmax(source->draw(0), {}, &Sample::length);
  const std::string lengths = options.built_in.lengths == LengthPattern::random
                                  ? fmt::format("random lengths up to {}", options.built_in.max_length)
                                  : fmt::format("lengths {} to {}", shortest.length, longest.length);
  return {.train = std::move(source),
          .descriptions = {fmt::format("built-in workload: {} inputs, {} outputs, {}, fresh at each step",
                                       options.built_in.inputs, options.built_in.outputs, lengths)}};
}

SequenceData built_in_waves(const DataOptions& options) {
  const SyntheticOptions& sizes = options.built_in;
  auto source = std::make_unique<SyntheticSource>(options, BuiltIn::waves);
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
