#include "kernels/sequence/lengths.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

std::vector<Sample> patterned_samples(LengthPattern pattern, int batch, int max_length, Index first_id, RandomKey key) {
  constexpr int kUsualShortest = 20;
  const int shortest = max_length < kUsualShortest ? 1 : kUsualShortest;
  const int spread = max_length - shortest;

  const auto length = [&](int position) {
    switch (pattern) {
      case LengthPattern::ramp: return batch - position;
      case LengthPattern::mixed:
        // nearbyint rounds halves to even, as Python does, so that a PyTorch script gets the same lengths.
        return static_cast<int>(std::nearbyint(max_length - 1.0 * position * spread / std::max(batch - 1, 1)));
      case LengthPattern::random: return shortest + static_cast<int>(key.child(first_id + position).below(spread + 1));
      case LengthPattern::full: break;
    }
    return max_length;
  };

  std::vector<Sample> samples(batch);
  for (int position = 0; position < batch; ++position) samples[position] = {first_id + position, length(position)};
  return samples;
}

}  // namespace lockstep
