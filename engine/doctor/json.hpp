#pragma once

#include "engine/doctor/judge.hpp"

namespace lockstep::doctor {

// Readings travel between ranks in this form.
std::string encode(const RankReadings& rank);
RankReadings decode(const std::string& bytes);

// The checks and all readings as one document. An unknown number is null, and the program spells the settings.
std::string json_report(const Readings& readings, const std::vector<Check>& checks);

}  // namespace lockstep::doctor
