#pragma once

#include "engine/predict/predict.hpp"
#include "models/registry.hpp"

namespace lockstep {

// A built-in model that was trained on a file, as model.safetensors holds it.
struct SavedModel : predict::TrainedModel {
  std::filesystem::path path;
  const ModelKind* kind = nullptr;
};

// The path is a run's folder, or the file itself. Any other model is an InputError that says what to do.
SavedModel load_saved_model(const std::filesystem::path& path);

}  // namespace lockstep
