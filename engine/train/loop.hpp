// Runs the steps. On a GPU the host stays a few steps ahead of the device and reads each step's loss and times only
// once they have long been written, so the device never idles because the host wanted a number.
#pragma once

#include "engine/data/sequence_data.hpp"
#include "engine/profile/profiler.hpp"
#include "engine/profile/step_times.hpp"
#include "engine/train/evaluation.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

struct StepReport {
  Index step = 0;  // from 1
  double loss = 0;
  Index tokens = 0;  // over all ranks
  double ms = 0;
};

struct LoopObserver {
  std::function<void(const StepReport&)> on_step = [](const StepReport&) {};
  std::function<void(Index step, const Validation&)> on_validation = [](Index, const Validation&) {};
};

// Each is the largest over the ranks.
struct MemoryUse {
  double peak_mib = 0;
  double reserved_mib = 0;
  Index driver_allocations_after_warmup = 0;
};

struct TrainingResult {
  Index steps = 0;
  Index tokens = 0;
  std::optional<double> final_loss;
  // Times are of the steps after the warm-up.
  Index warmup_steps = 0;
  TimeStatistics step_ms;
  double tokens_per_second = 0;
  std::optional<Validation> validation;
  MemoryUse memory;

  bool finished = true;               // false if a signal stopped it
  std::optional<Index> resumed_from;  // `steps` and `tokens` include what came before; the times do not
  Index timed_steps = 0;
  bool stopped_early = false;
  std::optional<Index> best_step;  // with early stopping, the step whose weights were kept and validated
};

struct LoopOptions {
  Index steps = 0;
  int micro_batches = 1;
};

// Validates after each epoch and at the end, if the data has a validation set. A loss that is not finite stops every
// rank at the same step, with a SharedFailure.
TrainingResult run_training(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data,
                            const LoopOptions& options, const LoopObserver& observer = {});

}  // namespace lockstep
