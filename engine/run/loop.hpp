// Runs the steps. On a GPU the host stays a few steps ahead of the device and reads each step's loss and times only
// once they have long been written, so the device never idles because the host wanted a number.
#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/profile/profiler.hpp"
#include "engine/profile/step_times.hpp"
#include "engine/record/whole_run.hpp"
#include "engine/run/early_stopping.hpp"
#include "engine/train/evaluation.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

struct LoopObserver {
  std::function<void(const StepReport&)> on_step = [](const StepReport&) {};
  std::function<void(Index step, const Validation&)> on_validation = [](Index, const Validation&) {};
  // Before the host queues this step.
  std::function<void(Index step)> on_queue = [](Index) {};
  // Any rank's yes stops all, a few steps later.
  std::function<bool()> wants_to_stop = [] { return false; };
  // On every rank, with the device idle and the weights finite. Without it there are no checkpoints.
  std::function<void(const RunPosition&, std::span<const float> best_weights)> on_checkpoint;
  // After the last step and its checkpoint.
  std::function<void()> on_last_step = [] {};
  // The time since the last call went to this part of the run.
  std::function<void(RunPart)> on_lap = [](RunPart) {};
};

struct LoopOptions {
  Index steps = 0;
  int micro_batches = 1;
  EarlyStopping early_stopping;
  // In steps. Without it, every ten minutes. There is also one at the end, and with 0 only when the run is stopped.
  std::optional<Index> checkpoint_every;
  // Of a resumed run.
  RunPosition start;
  std::vector<float> best_weights;
};

// Validates after each epoch and at the end, if the data has a validation set. With early stopping it leaves the best
// weights in the model. A loss or gradient that is not finite stops every rank at the same step, with NotFinite.
TrainingResult run_training(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data,
                            LoopOptions options, const LoopObserver& observer = {});

}  // namespace lockstep
