#pragma once

#include "apps/cli/training_flags.hpp"
#include "engine/record/summary.hpp"

namespace lockstep {

// What a trainer knows of its model that the engine does not.
struct ModelIntroduction {
  std::string description;
  std::optional<LstmChoice> lstm;
  std::vector<std::string> notes;
  std::string sample_noun = "sequence";
  std::optional<std::string> kernel;  // the variant of a ladder other than the LSTM's
  Index gpu_steps = 800;              // of the built-in workload
  Index cpu_steps = 5;
  StepperFactory make_stepper;  // by default, a Trainer
  FasterKernel faster_kernel;
  // Every rank calls it with the final weights in the model, so it may communicate. Not if a signal stopped the run.
  std::function<void()> after_training = [] {};
};

// All that follows once the model is built: first weights or a checkpoint, the steps with their progress, the files,
// the closing table.
void train_and_report(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
                      const ModelIntroduction& introduction, const Arguments& arguments);

}  // namespace lockstep
