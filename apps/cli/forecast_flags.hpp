// The flags of trainers that predict targets from a table's rows in time.
#pragma once

#include "apps/cli/flags.hpp"
#include "engine/data/prepare/sequence_data.hpp"

namespace lockstep {

// For any model of a table: the split by time, the calendar, and the loss.
void add_regression_flags(Flags& flags, DataOptions& data);
// For a model of windows.
void add_horizon_flag(Flags& flags, DataOptions& data);
void add_gap_flag(Flags& flags, DataOptions& data);

void check_forecast_flags(const Flags& flags, const DataOptions& data);

}  // namespace lockstep
