#pragma once

#include "engine/doctor/judge.hpp"

namespace lockstep::doctor {

// Indented lines that fit a terminal. An empty paragraph has none.
std::string wrapped(const std::string& paragraph, std::size_t indent);

std::string text_report(std::vector<Check> checks, int ranks);

}  // namespace lockstep::doctor
