#pragma once

#include "engine/record/run_record.hpp"

namespace lockstep::report {

// How good the model is on its validation data: predictions beside the truth, the error by lead, the curves by epoch
// and the worst ids. It is empty for a run without validation.
std::string model_html(const RunRecord& run);

}  // namespace lockstep::report
