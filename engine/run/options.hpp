#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/faults/mistakes.hpp"
#include "engine/profile/profiler.hpp"
#include "engine/run/early_stopping.hpp"

namespace lockstep {

// The settings of a run, for any model.
struct TrainingOptions {
  DataOptions data;
  PlatformOptions platform;
  TrainerOptions trainer;
  ProfileDepth profile = ProfileDepth::on;
  Mistakes mistakes;
  std::optional<Index> epochs;
  std::optional<Index> steps;
  int micro_batches = 1;
  std::optional<std::filesystem::path> init;
  std::optional<std::filesystem::path> fine_tune;  // `data` has its recipe
  std::optional<std::filesystem::path> out;
  EarlyStopping early_stopping;
  std::optional<Index> checkpoint_every;
  bool resume = false;
  bool overwrite = false;
  bool json = false;  // the program shows the record as JSON, and nothing else

  // `platform`, with what the other settings mean for it.
  PlatformOptions platform_options() const {
    PlatformOptions options = with_mistakes(platform, mistakes);
    options.placement.sends_little = trainer.exchange.kind == ExchangeKind::powersgd;
    options.micro_batch = ceil_div(data.batch, micro_batches);
    return options;
  }
};

// What differs from model to model in the way that a run goes.
struct ModelTraining {
  StepperFactory make_stepper;
  std::optional<std::string> kernel;  // the kernel variant of a model that is no LSTM
  // If the run does not use the model's fastest kernel, the diagnosis times that one, and may advise these changes.
  StepperFactory make_faster_stepper;
  std::vector<SettingChange> faster_kernel;
  Index gpu_steps = 0;  // of the built-in workload
  Index cpu_steps = 0;
  std::vector<std::string> notes;
  // If it is set, every rank calls it with the final weights in the model, so it may communicate. A stopped run skips
  // it. On rank 0 the path leads into the run's folder, even if that has been moved.
  std::function<void(const std::filesystem::path& folder)> after_training;
};

}  // namespace lockstep
