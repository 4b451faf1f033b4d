// What to do about values that a file lacks. Readers mark them as NaN.
#pragma once

#include <optional>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

enum class MissingPolicy {
  error,
  drop,      // leave out each time step that lacks a value
  previous,  // repeat the channel's last known value; at the start, its first
  zero,
};

struct Gap {
  Index step = 0;
  Index channel = 0;
};

// Each takes one sequence, [steps, channels].

// Steps at the end in which every channel is missing are padding, not data.
void trim_padding(std::vector<float>& sequence, Index channels);
std::optional<Gap> first_gap(const std::vector<float>& sequence, Index channels);
// May leave the sequence empty: if every step was dropped, or a channel has no value to repeat.
void mend_gaps(std::vector<float>& sequence, Index channels, MissingPolicy policy);

}  // namespace lockstep
