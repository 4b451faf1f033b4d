#pragma once

#include "engine/doctor/judge.hpp"

namespace lockstep::doctor {

std::string text_report(std::vector<Check> checks, int ranks);

}  // namespace lockstep::doctor
