// The account: a stacked bar a rank.
#pragma once

#include "engine/report/figure.hpp"
#include "engine/report/run.hpp"

namespace lockstep::report {

// All runs are on one scale.
Figure draw_account_bars(const std::vector<Run>& runs, const std::string& title);
// The same in numbers.
std::string account_table(const Run& run);

}  // namespace lockstep::report
