#include "engine/train/model_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/io/safetensors.hpp"

namespace lockstep {
namespace {

constexpr const char* kFormatKey = "lockstep_format";

void add_scaling(TensorFile& file, const std::string& prefix, const ColumnScaling& scaling) {
  if (scaling.mean.empty()) return;
  file.tensors[prefix + "_mean"] = {{std::ssize(scaling.mean)}, scaling.mean};
  file.tensors[prefix + "_std"] = {{std::ssize(scaling.deviation)}, scaling.deviation};
}

// All of a model's file but the weights.
TensorFile surroundings_of(const Model& model, const SequenceData& data) {
  TensorFile file{.metadata = model.describe()};
  file.metadata[kFormatKey] = std::to_string(kModelFormat);
  file.metadata["task"] = data.train->shape().task == Task::classify ? "classify" : "regress";
  if (!data.classes.empty()) file.metadata["classes"] = nlohmann::json(data.classes).dump();
  add_scaling(file, "data.input", data.normalization.inputs);
  add_scaling(file, "data.target", data.normalization.targets);
  return file;
}

std::vector<std::string> differences(const TensorFile& saved, const TensorFile& now) {
  std::vector<std::string> notes;
  for (const auto& [key, value] : now.metadata) {
    const auto then = saved.metadata.find(key);
    if (then == saved.metadata.end() || then->second == value) continue;
    notes.push_back(
        fmt::format("The --init model was trained with {} {}, but this run has {}.", key, then->second, value));
  }
  const bool rescaled = std::ranges::any_of(now.tensors, [&](const auto& scaling) {
    const auto then = saved.tensors.find(scaling.first);
    return then != saved.tensors.end() && then->second.values != scaling.second.values;
  });
  if (rescaled)
    notes.emplace_back("The --init model was trained on data that was normalised differently from this run's.");
  return notes;
}

}  // namespace

void save_model(const std::filesystem::path& path, Model& model, const SequenceData& data, Stream& stream) {
  TensorFile file = surroundings_of(model, data);
  const std::vector<float> flat = download<float>(model.parameters().weights(), stream);
  for (const auto& [name, shape, range] : model.parameters().named()) {
    file.tensors[name] = {shape, {flat.begin() + range.begin, flat.begin() + range.end}};
  }
  write_safetensors(path, file);
}

StartingWeights read_weights(const std::filesystem::path& path, Model& model, const SequenceData& data) {
  const ParameterStore& parameters = model.parameters();
  TensorFile file = read_safetensors(path);
  const auto fail = [&](const std::string& problem) {
    throw InputError(fmt::format("{}: {}", path.string(), problem));
  };
  const auto mismatch = [&](const std::string& problem) {
    fail(problem +
         "; give the flags (--hidden, --layers, --unidirectional) and the kind of data that it was made with");
  };
  if (const auto format = file.metadata.find(kFormatKey);
      format != file.metadata.end() && format->second != std::to_string(kModelFormat)) {
    fail(fmt::format("its format is {}, and this Lockstep reads format {}; upgrade it", format->second, kModelFormat));
  }

  std::vector<float> flat(parameters.weights().cols);
  for (const NamedParameter& wanted : parameters.named()) {
    const auto found = file.tensors.extract(wanted.name);
    if (!found) {
      const auto prefixed =
          std::ranges::find_if(file.tensors, [&](const auto& each) { return each.first.ends_with("." + wanted.name); });
      if (prefixed != file.tensors.end()) {
        fail(fmt::format("it has {} for {}; save it without that prefix", prefixed->first, wanted.name));
      }
      mismatch(fmt::format("it has no tensor {}", wanted.name));
    }
    const StoredTensor& tensor = found.mapped();
    if (tensor.shape != wanted.shape) {
      mismatch(fmt::format("{} has the shape {}, but the model needs {}", wanted.name, tensor.shape, wanted.shape));
    }
    if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
      fail(fmt::format("{} holds a value that is not finite", wanted.name));
    }
    std::ranges::copy(tensor.values, flat.begin() + wanted.range.begin);
  }
  for (const auto& unused : file.tensors) {
    if (!unused.first.starts_with("data."))
      mismatch(fmt::format("the model has no place for its tensor {}", unused.first));
  }
  return {std::move(flat), differences(file, surroundings_of(model, data))};
}

}  // namespace lockstep
