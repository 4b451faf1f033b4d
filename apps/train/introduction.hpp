#pragma once

#include "apps/train/training_run.hpp"

namespace lockstep {

// Fills in what follows from the model and the registry. All three arguments must outlive the result.
ModelIntroduction introduce(Platform& platform, Model& model, const TrainingOptions& options);

}  // namespace lockstep
