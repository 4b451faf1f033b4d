#include "models/saved_model.hpp"

#include <fmt/ranges.h>

#include "models/description.hpp"

namespace lockstep {
namespace {

std::filesystem::path model_file_of(const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_directory(path, absent)) return path;
  std::filesystem::path file = path / "model.safetensors";
  if (std::filesystem::exists(file, absent)) return file;
  throw InputError(fmt::format("{} has no model.safetensors; give the folder of a finished run", path.string()));
}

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

}  // namespace

SavedModel::SavedModel(const std::filesystem::path& path)
    : path_(model_file_of(path)), file_(read_safetensors(path_)), kind_(kind_in(file_, path_)) {
  std::optional<DataRecipe> recipe = data_recipe_in(file_, path_);
  if (!recipe) {
    throw problem_with(path_, fmt::format("it was trained on the built-in workload, not on a file; train one with {}",
                                          setting::kTrain));
  }
  recipe_ = std::move(*recipe);
  const Index inputs = std::ssize(recipe_.normalization.inputs.mean);
  const bool classify = !recipe_.classes.empty() && !kind_->reconstructs;
  shape_ = {.task = classify ? Task::classify : Task::regress,
            .inputs = inputs,
            .outputs = kind_->reconstructs ? inputs
                       : classify          ? std::ssize(recipe_.classes)
                                           : std::ssize(recipe_.normalization.targets.mean),
            .target_per_step = kind_->reconstructs || entry_in(file_.metadata, "pool") == "none"};
  const std::optional<TableColumns>& columns = recipe_.rules.columns;
  if (shape_.inputs == 0 || shape_.outputs == 0 ||
      (columns && !kind_->reconstructs && std::ssize(columns->targets) != (classify ? 1 : shape_.outputs))) {
    throw problem_with(path_, "it is damaged: its classes, columns and normalisation do not go together");
  }
}

std::unique_ptr<Model> SavedModel::build(int longest, Platform& platform, ImageSize size) {
  DataShape shape = shape_;
  shape.longest = longest;
  shape.inputs *= size.pixels();
  shape.outputs *= size.pixels();
  std::unique_ptr<Model> model;
  try {
    ModelDefinition definition = kind_->restore(file_.metadata, size);
    // The check comes before any memory is taken, so that a damaged size cannot ask for terabytes.
    definition.build = [this, build = definition.build](ModelBuilder& builder) {
      build(builder);
      require_tensors(builder.declared_parameters());
    };
    model = std::make_unique<Model>(std::move(definition), shape, platform.build_target());
  } catch (const InputError& error) {
    throw problem_with(path_, error.what());
  }
  model->parameters().upload(take_weights(file_, *model, path_), platform.compute());
  return model;
}

void SavedModel::require_tensors(const std::vector<NamedParameter>& parameters) const {
  for (const NamedParameter& wanted : parameters) {
    const auto found = file_.tensors.find(wanted.name);
    if (found != file_.tensors.end() && found->second.shape == wanted.shape) continue;
    throw InputError(
        fmt::format("it is damaged: its tensor {} is missing, or not of the size that it states", wanted.name));
  }
  // A stack's sizes come from its description alone. Its first weight takes the inputs, and its last bias gives the
  // outputs.
  if (parameters.front().shape.at(1) != shape_.inputs || parameters.back().shape.front() != shape_.outputs) {
    throw InputError("it is damaged: its widths do not go with its normalisation");
  }
}

}  // namespace lockstep
