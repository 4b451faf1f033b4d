#include "engine/run/model_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>

#include "engine/data/text/words.hpp"
#include "engine/io/all_finite.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/run/constant_inputs.hpp"
#include "engine/run/named_tensors.hpp"
#include "engine/run/tensor_names.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr const char* kFormatKey = "lockstep_format";
constexpr const char* kRulesKey = "data";

[[noreturn]] void fail(const std::filesystem::path& path, const std::string& problem) {
  throw InputError(fmt::format("{}: {}", path.string(), problem));
}

[[noreturn]] void fail_to_match(const std::filesystem::path& path, const Model& model, const std::string& problem) {
  const std::vector<Setting>& sizes = model.definition().size_settings;
  fail(path, fmt::format("{}; give the flags{} and the kind of data that it was made with", problem,
                         sizes.empty() ? "" : fmt::format(" ({})", fmt::join(sizes, ", "))));
}

void check_format(const TensorFile& file, const std::filesystem::path& path) {
  const auto format = file.metadata.find(kFormatKey);
  if (format == file.metadata.end() || format->second == std::to_string(kModelFormat)) return;
  fail(path, fmt::format("its format is {}, and this Lockstep reads format {}; upgrade it", printable(format->second),
                         kModelFormat));
}

void add_scaling(TensorFile& file, const std::string& prefix, const ColumnScaling& scaling) {
  if (scaling.mean.empty()) return;
  file.tensors[prefix + "_mean"] = {{std::ssize(scaling.mean)}, scaling.mean};
  file.tensors[prefix + "_std"] = {{std::ssize(scaling.deviation)}, scaling.deviation};
}

std::vector<std::string> differences(const TensorFile& saved, const TensorFile& now, Setting source) {
  std::vector<std::string> notes;
  for (const auto& [key, value] : now.metadata) {
    const auto then = saved.metadata.find(key);
    if (then == saved.metadata.end() || then->second == value || key == kRulesKey || key == kConstantInputsKey)
      continue;
    notes.push_back(
        fmt::format("The {} model was trained with {} {}, but this run has {}.", source, key, then->second, value));
  }
  const bool rescaled = std::ranges::any_of(now.tensors, [&](const auto& scaling) {
    const auto then = saved.tensors.find(scaling.first);
    return then != saved.tensors.end() && then->second.values != scaling.second.values;
  });
  if (rescaled)
    notes.push_back(
        fmt::format("The {} model was trained on data that was normalised differently from this run's. "
                    "{} would keep its normalisation.",
                    source, setting::kFineTune));
  return notes;
}

ColumnScaling scaling_in(const TensorFile& file, const std::string& prefix) {
  const auto values = [&](const std::string& name) {
    return file.tensors.contains(name) ? file.tensors.at(name).values : std::vector<float>();
  };
  ColumnScaling scaling{values(prefix + "_mean"), values(prefix + "_std")};
  if (scaling.mean.size() != scaling.deviation.size() || !all_finite(scaling.mean) || !all_finite(scaling.deviation) ||
      !std::ranges::all_of(scaling.deviation, [](float deviation) { return deviation > 0; })) {
    throw InputError(fmt::format("its normalisation, {0}_mean and {0}_std, is damaged", prefix));
  }
  return scaling;
}

std::vector<std::string> classes_in(const std::string& text) {
  const auto list = nlohmann::json::parse(text, nullptr, false);
  if (!list.is_array() ||
      !std::all_of(list.begin(), list.end(), [](const nlohmann::json& name) { return name.is_string(); })) {
    throw InputError("its list of classes is damaged");
  }
  return list.get<std::vector<std::string>>();
}

// A saved model has its normalisation. A checkpoint says only whether it had one, and a plain state dict not even that.
std::optional<std::string> scaling_warning(const TensorFile& file, const std::filesystem::path& path,
                                           const SequenceData& data) {
  const bool rescales = standardises(data.normalization);
  if (file.metadata.contains(kCheckpointFormatKey)) {
    const Settings settings = checkpoint_in(file, path).settings;  // which throws if it is damaged
    const auto is_no_normalize = [](const auto& each) { return each.first.ends_with(setting::kNoNormalize.name); };
    if (!rescales || std::ranges::none_of(settings, is_no_normalize)) return std::nullopt;
  } else if (!rescales || file.metadata.contains(kFormatKey) || file.tensors.contains("data.input_mean")) {
    return std::nullopt;
  }
  return fmt::format(
      "Warning: this run standardises its data by the mean and spread of {}, and the {} weights come with no such "
      "scaling. If they were trained on the values as the file has them, pass {}.",
      setting::kTrain, setting::kInit, setting::kNoNormalize);
}

}  // namespace

bool standardises(const Normalization& normalization) {
  return std::ranges::any_of(std::array{&normalization.inputs, &normalization.targets}, [](const ColumnScaling* own) {
    const ColumnScaling none = ColumnScaling::identity(std::ssize(own->mean));
    return own->mean != none.mean || own->deviation != none.deviation;
  });
}

TensorFile file_without_weights(const Model& model, const SequenceData& data) {
  TensorFile file{.metadata = model.describe()};
  file.metadata[kFormatKey] = std::to_string(kModelFormat);
  file.metadata["task"] = data.train->shape().task == Task::classify ? "classify" : "regress";
  if (!data.classes.empty()) file.metadata["classes"] = nlohmann::json(data.classes).dump();
  if (data.rules) file.metadata[kRulesKey] = rules_to_text(*data.rules);
  add_scaling(file, "data.input", data.normalization.inputs);
  add_scaling(file, "data.target", data.normalization.targets);
  if (const std::vector<float>& constants = data.normalization.inputs.constant; !constants.empty())
    file.metadata[kConstantInputsKey] = constants_to_text(constants);
  return file;
}

void save_model(const std::filesystem::path& path, Model& model, const SequenceData& data, Stream& stream) {
  TensorFile file = file_without_weights(model, data);
  file.tensors.merge(download_by_name(model.parameters().weights(), model.parameters(), stream));
  write_safetensors(path, file);
}

StartingWeights read_weights(const std::filesystem::path& path, Model& model, const SequenceData& data) {
  TensorFile file = read_safetensors(path);
  check_format(file, path);
  const std::optional<std::string> warning = scaling_warning(file, path, data);
  std::vector<std::string> renamed;
  try {
    renamed = adopt_names(file, model.parameters().named());
  } catch (const InputError& error) {
    fail_to_match(path, model, error.what());
  }
  StartingWeights start{take_weights(file, model, path),
                        differences(file, file_without_weights(model, data), setting::kInit)};
  if (!renamed.empty()) start.notes.push_back(fmt::format("{} takes {}.", setting::kInit, fmt::join(renamed, ", ")));
  if (warning) start.notes.push_back(*warning);
  const std::optional<DataRecipe> then = data_recipe_in(file, path);
  if (then && then->rules.columns && data.rules && data.rules->columns) {
    const std::vector<std::string> names = names_of(then->rules.columns->inputs);
    if (names != names_of(data.rules->columns->inputs)) {
      start.notes.push_back(fmt::format("The {} model was trained on other columns, or in another order: {}.",
                                        setting::kInit, listed(names)));
    }
  }
  return start;
}

StartingWeights weights_to_fine_tune(const std::filesystem::path& path, Model& model, const SequenceData& data,
                                     std::uint64_t seed) {
  TensorFile file = read_safetensors(path);
  const std::optional<DataRecipe> first = data_recipe_in(file, path);
  const bool other_outputs = first && data.rules &&
                             (first->rules.samples.horizon != data.rules->samples.horizon ||
                              first->rules.samples.quantiles != data.rules->samples.quantiles);
  StartingWeights start;
  if (other_outputs) {
    for (auto& [name, tensor] : copy_by_name(model.parameters().initial_values(seed), model.parameters())) {
      if (name.starts_with("head.")) file.tensors[name] = std::move(tensor);
    }
    start.notes.push_back(fmt::format("The {} model has another horizon or other quantiles, so the head starts afresh.",
                                      setting::kFineTune));
  }
  start.flat = take_weights(file, model, path);
  std::ranges::move(differences(file, file_without_weights(model, data), setting::kFineTune),
                    std::back_inserter(start.notes));
  return start;
}

std::vector<float> take_weights(TensorFile& file, Model& model, const std::filesystem::path& path) {
  const ParameterStore& parameters = model.parameters();
  const auto mismatch = [&](const std::string& problem) { fail_to_match(path, model, problem); };
  check_format(file, path);

  std::vector<float> flat(parameters.weights().cols);
  for (const NamedParameter& wanted : parameters.named()) {
    const auto found = file.tensors.extract(wanted.name);
    if (!found) mismatch(fmt::format("it has no tensor {}", wanted.name));
    const StoredTensor& tensor = found.mapped();
    if (tensor.shape != wanted.shape) {
      mismatch(fmt::format("{} has the shape {}, but the model needs {}", wanted.name, tensor.shape, wanted.shape));
    }
    if (!all_finite(tensor.values)) fail(path, fmt::format("{} holds a value that is not finite", wanted.name));
    std::ranges::copy(tensor.values, flat.begin() + wanted.range.begin);
  }
  for (const auto& unused : file.tensors) {
    if (!unused.first.starts_with("data."))
      mismatch(fmt::format("the model has no place for its tensor {}", unused.first));
  }
  return flat;
}

std::optional<DataRecipe> data_recipe_in(const TensorFile& file, const std::filesystem::path& path) {
  check_format(file, path);
  if (!file.metadata.contains(kFormatKey) || !file.tensors.contains("data.input_mean")) return std::nullopt;
  try {
    DataRecipe recipe{.normalization = {scaling_in(file, "data.input"), scaling_in(file, "data.target")}};
    if (file.metadata.contains("classes")) recipe.classes = classes_in(file.metadata.at("classes"));
    if (file.metadata.contains(kRulesKey)) recipe.rules = rules_from_text(file.metadata.at(kRulesKey));
    if (ColumnScaling& inputs = recipe.normalization.inputs; file.metadata.contains(kConstantInputsKey))
      inputs.constant = constants_in(file.metadata.at(kConstantInputsKey), inputs.mean.size());
    return recipe;
  } catch (const InputError& error) {
    fail(path, error.what());
  }
}

}  // namespace lockstep
