// What a trainer prints before its steps, and about the way they ended.
#pragma once

#include "apps/train/training_run.hpp"

namespace lockstep {

std::string opening_lines(const RunDescription& run, const ModelIntroduction& model, const SequenceData& data,
                          const TrainingOptions& options, Index first_step, Index steps);

// This is empty for a run that simply reached its last step.
std::string ending_lines(const TrainingResult& result, const TrainingOptions& options, Index steps_per_epoch,
                         const std::filesystem::path& folder, bool by_signal);

}  // namespace lockstep
