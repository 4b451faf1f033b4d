#pragma once

#include "engine/report/run.hpp"

namespace lockstep::report {

// Every rank's streams, from the run's trace.json. Nothing if it has none.
std::string timeline_html(const Run& run, std::size_t most_spans);

}  // namespace lockstep::report
