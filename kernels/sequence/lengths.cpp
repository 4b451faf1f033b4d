#include "kernels/sequence/lengths.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

int shortest_under(int max_length) {
  constexpr int kUsualShortest = 20;
  return max_length < kUsualShortest ? 1 : kUsualShortest;
}

}  // namespace

std::vector<Sample> patterned_samples(LengthPattern pattern, int batch, int max_length, Index first_id, RandomKey key) {
  const int shortest = shortest_under(max_length);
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

double mean_length(LengthPattern pattern, int batch, int max_length) {
  if (pattern == LengthPattern::ramp) return (batch + 1) / 2.0;
  return pattern == LengthPattern::full ? max_length : (max_length + shortest_under(max_length)) / 2.0;
}

}  // namespace lockstep
