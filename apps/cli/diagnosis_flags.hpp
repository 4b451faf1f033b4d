// The flags that set how a run is measured, that rehearse more ranks, and that recreate mistakes.
#pragma once

#include "apps/cli/flags.hpp"
#include "engine/faults/mistakes.hpp"
#include "engine/profile/profiler.hpp"

namespace lockstep {

struct DiagnosisOptions {
  ProfileDepth depth = ProfileDepth::on;
  Mistakes mistakes;
  double host_slowdown = 1;
};

void add_diagnosis_flags(Flags& flags, DiagnosisOptions& options, PlatformOptions& platform);

// Gives this rank's plan its mistakes and its part in a rehearsal. Options that cannot apply are an InputError.
void apply_diagnosis_options(const DiagnosisOptions& options, Platform& platform, StepperPlan& plan);

}  // namespace lockstep
