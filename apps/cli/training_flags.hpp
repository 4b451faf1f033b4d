// The flags that every trainer has.
#pragma once

#include "apps/cli/data_flags.hpp"
#include "engine/run/options.hpp"

namespace lockstep {

inline Choices<CellKind> cell_choices() { return {{"lstm", CellKind::lstm}, {"gru", CellKind::gru}}; }

void add_comm_flag(Flags& flags, PlacementOptions& placement);
void add_training_flags(Flags& flags, TrainingOptions& options);
// The flags that set how a run is measured, that rehearse more ranks, and that recreate mistakes. They are among those.
void add_diagnosis_flags(Flags& flags, TrainingOptions& options);
// Also for programs that do not train.
void add_hardware_flags(Flags& flags, PlatformOptions& options);
void add_exchange_flags(Flags& flags, TrainingOptions& options);
// It must be declared after the flag that sets the link, as flags take effect in that order.
void add_nics_flag(Flags& flags, const std::function<Link&()>& link);

// Throws an InputError if flags were given that contradict each other, or that would silently do nothing.
void check_training_flags(const Flags& flags, const TrainingOptions& options);

}  // namespace lockstep
