// From the ideal step to the measured one, a loss at a time.
#pragma once

#include "engine/report/run.hpp"

namespace lockstep::report {

// `comparison` is as `lockstep compare --json` prints it. `said` is a verdict that the page has already given.
std::string comparison_waterfall(Field comparison, const std::string& said);
// From a run's useful compute to its step.
std::string run_waterfall(const Run& run);

}  // namespace lockstep::report
