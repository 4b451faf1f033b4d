// What the estimates of all fused variants have in common. They only rank the variants.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace lockstep::fused {

struct TypicalBatch {
  int sequences = 0;
  double mean_over_longest = 1;  // of their lengths

  // A sequence's length over the first one's. Lengths are taken to fall evenly, at most to zero.
  double length_at(int slot) const { return 1 - 2 * (1 - std::clamp(mean_over_longest, 0.5, 1.0)) * slot / sequences; }
};

// Microseconds on an H200. A group's step takes one tile's round trip, or a turn for each running tile if that is
// longer.
struct StepCosts {
  double round_trip = 0;
  double turn = 0;

  // For each step of the batch's longest sequence. The tiles' lengths are over that one's too.
  double of_group(std::vector<double> lengths) const {
    std::ranges::sort(lengths, std::greater{});
    double total = 0;
    for (std::size_t tiles = 1; tiles <= lengths.size(); ++tiles) {
      const double steps = lengths[tiles - 1] - (tiles < lengths.size() ? lengths[tiles] : 0);
      total += steps * std::max(round_trip, turn * static_cast<double>(tiles));
    }
    return total;
  }
};

}  // namespace lockstep::fused
