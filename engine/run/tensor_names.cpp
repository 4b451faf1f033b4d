#include "engine/run/tensor_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

using Shapes = std::map<std::string, std::vector<Index>>;

struct TorchModule {
  std::string name;  // empty for the tensors of the outermost
  Shapes tensors;    // by the last part of their names

  std::string name_of_tensor(const std::string& tensor) const { return name.empty() ? tensor : name + "." + tensor; }
  std::string kind() const {
    if (tensors.contains("weight_hh_l0")) return "recurrent module";
    const std::size_t axes = tensors.contains("weight") ? tensors.at("weight").size() : 0;
    return axes == 2 ? "linear layer" : axes == 4 ? "convolution" : "further module";
  }
};

using TorchModules = std::vector<TorchModule>;

// Each list is in the natural order of the names.
std::map<std::string, TorchModules> modules_by_kind(const Shapes& tensors) {
  std::map<std::string, Shapes> modules;
  for (const auto& [name, shape] : tensors) {
    const std::size_t dot = name.rfind('.');
    if (!name.starts_with("data."))
      modules[name.substr(0, dot == std::string::npos ? 0 : dot)][name.substr(dot + 1)] = shape;
  }
  std::map<std::string, TorchModules> kinds;
  for (const auto& [name, own] : modules) {
    const TorchModule module{name, own};
    kinds[module.kind()].push_back(module);
  }
  for (auto& each : kinds) std::ranges::sort(each.second, natural_less, &TorchModule::name);
  return kinds;
}

std::string listed_modules(const TorchModules& modules) {
  std::vector<std::string> names;
  for (const TorchModule& module : modules) names.push_back(module.name);
  return listed(names);
}

// As fc1 and fc2 are, or the layers 0, 2 and 4 of an nn.Sequential.
bool are_numbered(const TorchModules& modules) {
  const auto stem = [](const TorchModule& module) {
    std::string name = module.name;
    std::erase_if(name, is_digit);
    return name;
  };
  return std::ranges::all_of(modules, [&](const TorchModule& each) { return stem(each) == stem(modules.front()); });
}

// Returns the found modules in the order of the wanted ones, or none if some are not told apart by `is_like`.
template <class IsLike>
TorchModules paired(const TorchModules& found, const TorchModules& wanted, const IsLike& is_like) {
  TorchModules ordered;
  for (const TorchModule& place : wanted) {
    const auto all_like_it = [&](TorchModules modules) {
      std::erase_if(modules, [&](const TorchModule& each) { return !is_like(each, place); });
      return modules;
    };
    const TorchModules candidates = all_like_it(found);
    const TorchModules places = all_like_it(wanted);
    if (candidates.size() != places.size() || !are_numbered(candidates) || !are_numbered(places)) return {};
    ordered.push_back(candidates[std::ranges::find(places, place.name, &TorchModule::name) - places.begin()]);
  }
  return ordered;
}

TorchModules in_order_of(const TorchModules& found, const TorchModules& wanted, const std::string& kind) {
  if (found.size() != wanted.size()) {
    throw InputError(fmt::format("it has {} ({}), but the model has {} ({})", counted(found.size(), kind),
                                 listed_modules(found), wanted.size(), listed_modules(wanted)));
  }
  TorchModules ordered = paired(found, wanted, [](const TorchModule& one, const TorchModule& other) {
    return ("." + one.name).ends_with("." + other.name);
  });
  if (ordered.empty()) ordered = paired(found, wanted, [](const TorchModule&, const TorchModule&) { return true; });
  if (ordered.empty()) {
    ordered = paired(found, wanted,
                     [](const TorchModule& one, const TorchModule& other) { return one.tensors == other.tensors; });
  }
  if (!ordered.empty()) return ordered;
  throw InputError(fmt::format("neither names nor shapes say which of its modules {} are the model's {}",
                               listed_modules(found), listed_modules(wanted)));
}

}  // namespace

std::vector<std::string> adopt_names(TensorFile& file, const std::vector<NamedParameter>& parameters) {
  if (std::ranges::all_of(parameters, [&](const auto& each) { return file.tensors.contains(each.name); })) return {};
  Shapes of_file;
  Shapes of_model;
  for (const auto& [name, tensor] : file.tensors) of_file[name] = tensor.shape;
  for (const NamedParameter& parameter : parameters) of_model[parameter.name] = parameter.shape;

  std::vector<std::string> changes;
  std::map<std::string, StoredTensor> renamed;
  const std::map<std::string, TorchModules> in_file = modules_by_kind(of_file);
  for (const auto& [kind, wanted] : modules_by_kind(of_model)) {
    if (!in_file.contains(kind)) continue;
    const TorchModules found = in_order_of(in_file.at(kind), wanted, kind);
    for (std::size_t index = 0; index < found.size(); ++index) {
      const TorchModule& from = found[index];
      if (from.name == wanted[index].name) continue;
      changes.push_back(
          fmt::format("{} as {}", from.name.empty() ? "its own tensors" : printable(from.name), wanted[index].name));
      for (const auto& tensor : from.tensors) {
        if (auto node = file.tensors.extract(from.name_of_tensor(tensor.first)))
          renamed[wanted[index].name_of_tensor(tensor.first)] = std::move(node.mapped());
      }
    }
  }
  file.tensors.merge(renamed);
  return changes;
}

}  // namespace lockstep
