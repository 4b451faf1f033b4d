// Puts figures into words. A sentence that is built from these stays true whichever way a measurement falls.
#pragma once

#include "apps/cases/lab/lab.hpp"
#include "engine/report/drawing/table.hpp"

namespace lockstep::classic {

// Short runs vary by nearly a tenth, so a smaller difference does not count.
bool faster(double ms, double than_ms);
// "1.25x"
std::string times(double ratio);
// "2.10x as fast as", "about as fast as" or "1.30x slower than".
std::string speed_beside(double ms, double other_ms);
// "from 20.1 ms to 1.05 ms (19.1x as fast)"
std::string change(double from_ms, double to_ms);
// "input-bound (8.10 ms a step) and duplicated-work (8.02 ms)", or "nothing".
std::string list_findings(const Run& run);
// A run's account, for a table's row.
std::vector<report::Slice> account_bar(const Run& run);

// What "two ranks" are on this machine.
std::string two_ranks_caveat(const Conditions& conditions, const Link& link);
// What two real ranks on one GPU do and do not show.
std::string shared_gpu_conclusion(const Run& run);

}  // namespace lockstep::classic
