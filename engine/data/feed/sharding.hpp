#pragma once

#include <span>
#include <vector>

#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Splits samples into `parts` shares of nearly equal work, that is of time steps, not of sequences: the longest sample
// left always goes to the lightest share. Shares are empty only if there are fewer samples than parts.
std::vector<std::vector<Sample>> split_by_work(std::span<const Sample> samples, int parts);

Index tokens_in(std::span<const Sample> samples);

}  // namespace lockstep
