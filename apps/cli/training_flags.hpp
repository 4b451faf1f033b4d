// The flags that every trainer has.
#pragma once

#include "apps/cli/data_flags.hpp"
#include "engine/run/options.hpp"

namespace lockstep {

void add_training_flags(Flags& flags, TrainingOptions& options);
// The flags that set how a run is measured, that rehearse more ranks, and that recreate mistakes. They are among those.
void add_diagnosis_flags(Flags& flags, TrainingOptions& options);
// Also for programs that do not train.
void add_hardware_flags(Flags& flags, PlatformOptions& options);

// Throws an InputError if flags were given that contradict each other, or that would silently do nothing.
void check_training_flags(const Flags& flags, const TrainingOptions& options);

}  // namespace lockstep
