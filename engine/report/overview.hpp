// What a run was, and its headline figures.
#pragma once

#include "engine/report/run.hpp"

namespace lockstep::report {

// The run's own, or a plain statement of its step where it has none.
std::string verdict_of(const Run& run);
// Says what is modelled in a rehearsal. Nothing for a real run.
std::string rehearsal_banner(const Run& run);
std::string headline_figures(const Run& run);
// Settings, machines and the command line.
std::string setup_html(const Run& run);
// A row a run.
std::string runs_table(const std::vector<Run>& runs);

}  // namespace lockstep::report
