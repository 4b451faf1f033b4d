#pragma once

#include <map>
#include <string>

#include "engine/io/safetensors.hpp"

namespace lockstep::testing {

using Weights = std::map<std::string, StoredTensor>;

constexpr double kSgdMatch = 1e-3;
constexpr double kAdamMatch = 1e-2;

// The worst tensor's distance from `expected`, over the norm of that tensor's update. Five steps barely move weights,
// so an error relative to the weights themselves would hide a lost gradient.
double update_error(const Weights& initial, const Weights& expected, const Weights& actual);

}  // namespace lockstep::testing
