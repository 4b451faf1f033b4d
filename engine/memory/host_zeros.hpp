#pragma once

#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// For an array of a model's size. Most of the time of filling one goes to page faults, so this asks for huge pages.
std::vector<float> host_zeros(Index count);

}  // namespace lockstep
