// The built-in models. Training, prediction, the forecast and the cases all learn of them here, so a new model is a
// file that defines it, a line in registry.cpp, and a main with its flags.
#pragma once

#include <span>
#include <string_view>

#include "engine/run/options.hpp"

namespace lockstep {

enum class SampleKind { sequence, row, image };

struct ModelKind {
  std::string_view name;     // as the key "model" of its description has it
  std::string_view trainer;  // the program
  SampleKind samples = SampleKind::sequence;
  bool reconstructs = false;           // its targets are its inputs
  std::optional<Precision> precision;  // its default, if that is not the device's
  int batch = 64;
  SyntheticOptions built_in;  // the sizes of a built-in workload of sequences
  Index gpu_steps = 800;      // of its built-in workload
  Index cpu_steps = 5;
  // Defines a saved model again. Only images have a size. A damaged description is an InputError.
  ModelDefinition (*restore)(const ModelDescription&, ImageSize) = nullptr;
};

// The first is the one that commands run by default.
std::span<const ModelKind> model_kinds();
// The name must be that of a built-in model.
const ModelKind& model_kind(std::string_view name);
// Each returns null if there is none.
const ModelKind* find_model_kind(std::string_view name);
const ModelKind* find_trainer(std::string_view program);
// A model that is not built in counts as one of the first kind.
const ModelKind& kind_of(const Model& model);

// The options of a run that was given no flags.
TrainingOptions default_options(const ModelKind& kind);
// Eager steps, and the registry's defaults. The platform and the model must outlive the result.
ModelTraining usual_training(Platform& platform, Model& model, const Mistakes& mistakes);

}  // namespace lockstep
