#pragma once

#include "engine/doctor/judge.hpp"

namespace lockstep::doctor {

// For sending between ranks.
std::string encode(const RankReadings& rank);
RankReadings decode(const std::string& bytes);

// What --json prints. An unknown number is null.
std::string json_report(const Readings& readings, const std::vector<Check>& checks);

}  // namespace lockstep::doctor
