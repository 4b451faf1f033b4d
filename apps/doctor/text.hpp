#pragma once

#include "engine/doctor/judge.hpp"

namespace lockstep::doctor {

// One sentence, which names the problems.
std::string verdict_of(const std::vector<Check>& checks);

std::string text_report(const std::vector<Check>& checks, int ranks);

}  // namespace lockstep::doctor
