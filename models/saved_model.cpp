#include "models/saved_model.hpp"

#include <fmt/ranges.h>

#include "engine/run/model_file.hpp"
#include "engine/run/run_folder.hpp"
#include "models/description.hpp"

namespace lockstep {
namespace {

InputError problem_with(const std::filesystem::path& path, const std::string& problem) {
  return InputError{fmt::format("{}: {}", path.string(), problem)};
}

const ModelKind* kind_in(const TensorFile& file, const std::filesystem::path& path) {
  const std::string name = entry_in(file.metadata, "model");
  if (const ModelKind* kind = find_model_kind(name)) return kind;
  if (name.empty()) {
    throw problem_with(
        path,
        fmt::format("it has weights but no record of its model or data; make a run of it with {} {} DATA {} FILE {} 0",
                    model_kinds().front().trainer, setting::kTrain, setting::kInit, setting::kSteps));
  }
  std::vector<std::string_view> known;
  for (const ModelKind& kind : model_kinds()) known.push_back(kind.name);
  throw problem_with(path,
                     fmt::format("its model is {}, and predict serves {}", excerpt(name), fmt::join(known, ", ")));
}

void require_tensors(const TensorFile& file, const DataShape& shape, const std::vector<NamedParameter>& parameters) {
  for (const NamedParameter& wanted : parameters) {
    const auto found = file.tensors.find(wanted.name);
    if (found != file.tensors.end() && found->second.shape == wanted.shape) continue;
    throw InputError(
        fmt::format("it is damaged: its tensor {} is missing, or not of the size that it states", wanted.name));
  }
  // A stack's sizes come from its description alone. Its first weight takes the inputs, and its last bias gives the
  // outputs.
  if (parameters.front().shape.at(1) != shape.inputs || parameters.back().shape.front() != shape.outputs) {
    throw InputError("it is damaged: its widths do not go with its normalisation");
  }
}

std::unique_ptr<Model> build_model(const SavedModel& saved, TensorFile& file, int longest, Platform& platform,
                                   ImageSize size) {
  DataShape shape = saved.shape;
  shape.longest = longest;
  shape.inputs *= size.pixels();
  shape.outputs *= size.pixels();
  std::unique_ptr<Model> model;
  try {
    ModelDefinition definition = saved.kind->restore(file.metadata, size);
    // The check comes before any memory is taken, so that a damaged size cannot ask for terabytes.
    definition.build = [&, build = definition.build](ModelBuilder& builder) {
      build(builder);
      require_tensors(file, saved.shape, builder.declared_parameters());
    };
    model = std::make_unique<Model>(std::move(definition), shape, platform.build_target());
  } catch (const InputError& error) {
    throw problem_with(saved.path, error.what());
  }
  model->parameters().upload(take_weights(file, *model, saved.path), platform.compute());
  return model;
}

}  // namespace

SavedModel load_saved_model(const std::filesystem::path& path) {
  SavedModel saved{{}, model_file_in(path)};
  TensorFile file = read_safetensors(saved.path);
  saved.kind = kind_in(file, saved.path);
  std::optional<DataRecipe> recipe = data_recipe_in(file, saved.path);
  if (!recipe) {
    throw problem_with(
        saved.path,
        fmt::format("it was trained on the built-in workload, not on a file; train one with {}", setting::kTrain));
  }
  saved.is_autoencoder = saved.kind->reconstructs;
  const Index inputs = std::ssize(recipe->normalization.inputs.mean);
  const bool classify = !recipe->classes.empty() && !saved.is_autoencoder;
  const SampleRules& samples = recipe->rules.samples;
  const Index targets = std::ssize(recipe->normalization.targets.mean);
  saved.shape = {.task = classify ? Task::classify : Task::regress,
                 .inputs = inputs,
                 .outputs = saved.is_autoencoder ? inputs
                            : classify           ? std::ssize(recipe->classes)
                                                 : targets * samples.outputs_a_target(),
                 .target_per_step = saved.is_autoencoder || entry_in(file.metadata, "pool") == "none",
                 .quantiles = samples.quantiles};
  const std::optional<TableColumns>& columns = recipe->rules.columns;
  const bool forecast_is_sound =
      samples.horizon == 0 || (std::ssize(samples.target_inputs) == targets && !saved.shape.target_per_step);
  if (saved.shape.inputs == 0 || saved.shape.outputs == 0 || !forecast_is_sound ||
      (columns && !saved.is_autoencoder && std::ssize(columns->targets) != (classify ? 1 : targets))) {
    throw problem_with(saved.path, "it is damaged: its classes, columns and normalisation do not go together");
  }
  saved.recipe = std::move(*recipe);
  saved.takes_single_rows = saved.kind->samples == SampleKind::row;
  saved.build = std::bind_front(build_model, saved, std::move(file));
  return saved;
}

}  // namespace lockstep
