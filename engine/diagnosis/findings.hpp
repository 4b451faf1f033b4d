// Finds causes from measurements. Nothing here knows a run's settings. docs/diagnosis.md states the rules.
#pragma once

#include "engine/record/findings.hpp"

namespace lockstep {

Diagnosis diagnose_run(const RunProfile& profile);

}  // namespace lockstep
