#pragma once

#include "apps/cli/training_flags.hpp"
#include "apps/train/run_diagnosis.hpp"

namespace lockstep {

// What a trainer knows of its model that the engine does not.
struct ModelIntroduction {
  std::string description;
  std::optional<LstmChoice> lstm;
  std::vector<std::string> notes;
  std::string sample_noun = "sequence";
  std::optional<std::string> kernel;  // the kernel variant of a model that is no LSTM
  Index gpu_steps = 800;              // of the built-in workload
  Index cpu_steps = 5;
  StepperFactory make_stepper;  // by default, a Trainer
  FasterKernel faster_kernel;
  // Every rank calls it with the final weights in the model, so it may communicate. A stopped run skips it.
  std::function<void()> after_training = [] {};
};

// Does all that follows once the model is built: it loads the first weights or a checkpoint, trains while showing
// progress, writes the run's files and prints the closing table.
void train_and_report(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
                      const ModelIntroduction& introduction, const Arguments& arguments);

}  // namespace lockstep
