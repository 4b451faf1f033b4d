// A comparison of two runs, as `lockstep compare` prints it.
#pragma once

#include "engine/diagnosis/comparison.hpp"
#include "engine/io/json.hpp"

namespace lockstep::diagnose {

Json comparison_json(const Comparison& comparison);
std::string comparison_text(const Comparison& comparison);

}  // namespace lockstep::diagnose
