// The batches of many steps, laid end to end on the device, and the operations with which a graph walks through
// them. A graph's arguments are fixed, so the number of the step has to be in device memory too.
#pragma once

#include "kernels/optimizer/optimizer.hpp"

namespace lockstep {

struct StagedStep {
  int first_row = 0;
  int rows = 0;
  int global_rows = 0;  // over all ranks: what the loss is the mean of
};

struct StagedBatches {
  const StagedStep* steps = nullptr;
  ConstMatrix inputs;   // one row for each sample
  ConstMatrix targets;  // fp32 values, or one i32 label
};

// In device memory. It starts as zeros.
struct StagedProgress {
  Index step = 0;
  Index alarm = 0;        // for a recorded update's GradientAlarm, which cannot know the update's number
  Index sound_steps = 0;  // the steps that ended before that alarm
};

// Copies the rows of the current step, and clears the loss.
struct BeginStagedStep {
  StagedBatches staged;
  const StagedProgress* progress = nullptr;
  Matrix inputs;
  Matrix targets;
  float* loss = nullptr;

  void validate() const {
    require(inputs.dtype == staged.inputs.dtype && inputs.cols == staged.inputs.cols && inputs.rows > 0 &&
                targets.dtype == staged.targets.dtype && targets.cols == staged.targets.cols &&
                targets.rows == inputs.rows,
            "BeginStagedStep: the batch has the staged rows' shape");
  }
};

// Logs the loss, and moves on.
struct EndStagedStep {
  StagedProgress* progress = nullptr;
  const float* loss = nullptr;
  float* losses = nullptr;

  LOCKSTEP_HOST_DEVICE void run() const {
    losses[progress->step++] = *loss;
    if (progress->alarm == 0) progress->sound_steps = progress->step;
  }
  void validate() const { require(progress != nullptr && losses != nullptr, "EndStagedStep: a loss has a place"); }
};

// Copies the losses to the host, and reports any alarm with its update's real number.
struct ReportStagedSteps {
  const StagedProgress* progress = nullptr;
  const float* losses = nullptr;
  Matrix reported;
  GradientAlarm of_first_step;

  LOCKSTEP_HOST_DEVICE void run(Index step) const {
    *reported.at<float>(0, step) = losses[step];
    if (step == progress->sound_steps)
      GradientAlarm{of_first_step.first_bad_update, of_first_step.update + step}.raise();
  }
  void validate() const { require(reported.rows == 1, "ReportStagedSteps: the losses are one row"); }
};

void run_on_cpu(const BeginStagedStep& op, int threads);
void run_on_cuda(const BeginStagedStep& op, CudaStream& stream);
inline void run_on_cpu(const EndStagedStep& op, int /*threads*/) { op.run(); }
void run_on_cuda(const EndStagedStep& op, CudaStream& stream);
void run_on_cpu(const ReportStagedSteps& op, int threads);
void run_on_cuda(const ReportStagedSteps& op, CudaStream& stream);

}  // namespace lockstep
