// The flags that every trainer has.
#pragma once

#include "apps/cli/data_flags.hpp"
#include "apps/cli/diagnosis_flags.hpp"
#include "engine/run/early_stopping.hpp"

namespace lockstep {

struct TrainingOptions {
  DataOptions data;
  PlatformOptions platform;
  TrainerOptions trainer;
  DiagnosisOptions diagnosis;
  std::optional<Index> epochs;
  std::optional<Index> steps;
  int micro_batches = 1;
  std::optional<std::filesystem::path> init;
  std::optional<std::filesystem::path> out;
  EarlyStopping early_stopping;
  std::optional<Index> checkpoint_every;
  bool resume = false;
  bool overwrite = false;
  bool json = false;
};

void add_training_flags(Flags& flags, TrainingOptions& options);
// Also for programs that do not train.
void add_hardware_flags(Flags& flags, PlatformOptions& options);

// Throws an InputError if flags were given that contradict each other, or that would silently do nothing.
void check_training_flags(const Flags& flags, const TrainingOptions& options);

}  // namespace lockstep
