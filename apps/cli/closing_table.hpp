#pragma once

#include <string>

#include "engine/run/loop.hpp"

namespace lockstep {

// What a run prints at its end: the result and the speed.
std::string closing_table(const TrainingResult& result, const char* unit);

}  // namespace lockstep
