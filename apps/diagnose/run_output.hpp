// What `explain` and `record` print.
#pragma once

#include "engine/io/json.hpp"
#include "engine/record/run_record.hpp"

namespace lockstep::diagnose {

Json explanation_json(const RunRecord& run);
std::string explanation_text(const RunRecord& run);

}  // namespace lockstep::diagnose
