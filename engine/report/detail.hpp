#pragma once

#include "engine/report/run.hpp"

namespace lockstep::report {

// Tables by layer, by bucket and by rank, and of the start-up.
std::string detail_html(const Run& run);

}  // namespace lockstep::report
