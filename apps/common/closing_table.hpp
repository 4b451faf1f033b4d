#pragma once

#include <string>

#include "engine/train/loop.hpp"

namespace lockstep {

// What a run prints at its end: the result, the speed, and where each rank's step went.
std::string closing_table(const TrainingResult& result, const std::vector<Account>& accounts);

}  // namespace lockstep
