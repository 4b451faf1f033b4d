// Why is 2 not twice 1? The ideal step, and then each loss, so that they add up to the measured step.
#pragma once

#include "apps/diagnose/stored_run.hpp"

namespace lockstep::diagnose {

// In the form that `lockstep compare --json` prints. The ideal is the baseline's cost a token, on the other's ranks.
Json compare_runs(const StoredRun& baseline, const StoredRun& other);

std::string comparison_text(const Json& comparison);

}  // namespace lockstep::diagnose
