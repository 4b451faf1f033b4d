#include "engine/data/prepare/wave_source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/io/plural.hpp"
#include "kernels/waves/waves.hpp"

namespace lockstep {
namespace {

// Its samples and their lengths are those of the LSTM's workload; only the values differ.
class WaveSource final : public SyntheticSource {
 public:
  WaveSource(const SyntheticOptions& sizes, int batch, std::uint64_t seed)
      : SyntheticSource(sizes, batch, true, seed), key_(seed, RandomUse::data) {}

  void fill(const PackedLayout& layout, Matrix inputs, Matrix targets, Stream& stream) const override {
    launch(WaveBatch{layout, key_, inputs, targets}, stream);
  }

 private:
  RandomKey key_;
};

}  // namespace

SequenceData built_in_waves(const DataOptions& options) {
  SyntheticOptions sizes = options.built_in;
  sizes.outputs = sizes.inputs;
  auto source = std::make_unique<WaveSource>(sizes, options.batch, options.seed);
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
