#include "engine/run/model_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/data/text/words.hpp"
#include "engine/io/all_finite.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/run/constant_inputs.hpp"
#include "engine/run/named_tensors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr const char* kFormatKey = "lockstep_format";
constexpr const char* kRulesKey = "data";

[[noreturn]] void fail(const std::filesystem::path& path, const std::string& problem) {
  throw InputError(fmt::format("{}: {}", path.string(), problem));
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

std::vector<std::string> differences(const TensorFile& saved, const TensorFile& now) {
  std::vector<std::string> notes;
  for (const auto& [key, value] : now.metadata) {
    const auto then = saved.metadata.find(key);
    if (then == saved.metadata.end() || then->second == value || key == kRulesKey || key == kConstantInputsKey)
      continue;
    notes.push_back(fmt::format("The {} model was trained with {} {}, but this run has {}.", setting::kInit, key,
                                then->second, value));
  }
  const bool rescaled = std::ranges::any_of(now.tensors, [&](const auto& scaling) {
    const auto then = saved.tensors.find(scaling.first);
    return then != saved.tensors.end() && then->second.values != scaling.second.values;
  });
  if (rescaled)
    notes.push_back(fmt::format("The {} model was trained on data that was normalised differently from this run's.",
                                setting::kInit));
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

// In an nn.Sequential the activations take numbers too, so that the layers with weights are 0, 2, 4.
void close_gaps_in_layer_numbers(TensorFile& file) {
  constexpr std::string_view kPrefix = "layers.";
  const auto number_in = [&](std::string_view name) {
    if (!name.starts_with(kPrefix)) return std::optional<Index>();
    name.remove_prefix(kPrefix.size());
    return name.find('.') == std::string_view::npos ? std::nullopt
                                                    : parse_number<Index>(name.substr(0, name.find('.')));
  };
  std::map<Index, Index> numbers;
  for (const auto& each : file.tensors) {
    if (const std::optional<Index> number = number_in(each.first)) numbers[*number];
  }
  for (Index next = 0; auto& each : numbers) each.second = next++;
  std::map<std::string, StoredTensor> renamed;
  for (auto& [name, tensor] : file.tensors) {
    const std::optional<Index> number = number_in(name);
    renamed[number ? fmt::format("{}{}{}", kPrefix, numbers[*number], name.substr(name.find('.', kPrefix.size())))
                   : name] = std::move(tensor);
  }
  file.tensors = std::move(renamed);
}

}  // namespace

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
  if (file.metadata.contains(kCheckpointFormatKey)) checkpoint_in(file, path);  // which throws if it is damaged
  StartingWeights start{take_weights(file, model, path), differences(file, file_without_weights(model, data))};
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

std::vector<float> take_weights(TensorFile& file, Model& model, const std::filesystem::path& path) {
  const ParameterStore& parameters = model.parameters();
  const auto mismatch = [&](const std::string& problem) {
    const std::vector<Setting>& sizes = model.definition().size_settings;
    fail(path, fmt::format("{}; give the flags{} and the kind of data that it was made with", problem,
                           sizes.empty() ? "" : fmt::format(" ({})", fmt::join(sizes, ", "))));
  };
  check_format(file, path);
  const auto is_there = [&](const NamedParameter& wanted) { return file.tensors.contains(wanted.name); };
  if (!std::ranges::all_of(parameters.named(), is_there)) close_gaps_in_layer_numbers(file);

  std::vector<float> flat(parameters.weights().cols);
  for (const NamedParameter& wanted : parameters.named()) {
    const auto found = file.tensors.extract(wanted.name);
    if (!found) {
      const auto prefixed =
          std::ranges::find_if(file.tensors, [&](const auto& each) { return each.first.ends_with("." + wanted.name); });
      if (prefixed != file.tensors.end()) {
        fail(path, fmt::format("it has {} for {}; save it without that prefix", prefixed->first, wanted.name));
      }
      mismatch(fmt::format("it has no tensor {}", wanted.name));
    }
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
