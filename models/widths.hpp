// The sizes of a stack of layers, from its inputs to its outputs, as flags and saved models write them: "3,128,3".
#pragma once

#include <string>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

constexpr Index kMostStackedLayers = 256;
constexpr Index kLargestWidth = 65536;

// Throws an InputError that begins with `name`.
std::vector<Index> parse_widths(const std::string& name, const std::string& text);
std::string format_widths(const std::vector<Index>& widths, const char* separator = ",");
// With `layers` - 1 hidden widths between the two ends.
std::vector<Index> stacked_widths(Index inputs, Index hidden, Index layers, Index outputs);

}  // namespace lockstep
