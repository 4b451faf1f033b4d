// The flags that set how a run is measured, that rehearse more ranks, and that recreate mistakes.
#pragma once

#include "apps/cli/flags.hpp"
#include "engine/profile/profiler.hpp"

namespace lockstep {

struct RankDelay {
  std::optional<int> rank;  // all, if empty
  double ms = 0;
};

struct DiagnosisOptions {
  ProfileDepth depth = ProfileDepth::on;
  LoaderMistakes loader;
  TrainerMistakes trainer;
  RankDelay slow_rank;
  RankDelay slow_loader;
  double host_slowdown = 1;
};

void add_diagnosis_flags(Flags& flags, DiagnosisOptions& options, PlatformOptions& platform);

// Gives this rank's plan its mistakes and its part in a rehearsal. Options that cannot apply are an InputError.
void apply_diagnosis_options(const DiagnosisOptions& options, const Platform& platform, StepperPlan& plan);

}  // namespace lockstep
