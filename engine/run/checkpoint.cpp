#include "engine/run/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "engine/io/all_finite.hpp"
#include "engine/io/fingerprint.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/parallel.hpp"

namespace lockstep {
namespace {

constexpr const char* kChecksumKey = "checksum";
constexpr const char* kDataRulesKey = "rules_version";
constexpr std::string_view kSettingPrefix = "setting.";

// The weights' prefix is last, since it matches every name.
constexpr std::array<std::pair<std::string_view, Tensors Checkpoint::*>, 5> kGroups{{
    {"data.optimizer.mean.", &Checkpoint::mean},
    {"data.optimizer.mean_square.", &Checkpoint::mean_square},
    {"data.best.", &Checkpoint::best_weights},
    {"data.exchange.", &Checkpoint::exchange},
    {"", &Checkpoint::weights},
}};

constexpr int kFormatWithLossScale = 3;

template <class Visit>
void for_each_number(Checkpoint& checkpoint, int format, const Visit& visit) {
  RunPosition& position = checkpoint.position;
  visit("planned_steps", checkpoint.planned_steps);
  visit("step", position.step);
  visit("tokens", position.tokens);
  visit("loss", position.loss);
  visit("best_step", position.best_step);
  visit("best_loss", position.best_loss);
  visit("epochs_since_best", position.epochs_since_best);
  if (format < kFormatWithLossScale) return;
  visit("loss_scale", position.scaling.scale);
  visit("clean_steps", position.scaling.clean_steps);
  visit("skipped_steps", position.scaling.skipped_steps);
}

// The header must be UTF-8, and a setting's value can be any bytes.
std::string escaped(std::string_view text) {
  std::string ascii;
  for (const unsigned char byte : text) {
    ascii += byte < 0x80 && byte != '%' ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02x}", byte);
  }
  return ascii;
}

std::string unescaped(std::string_view ascii) {
  std::string text;
  for (std::size_t i = 0; i < ascii.size(); ++i) {
    auto byte = static_cast<unsigned char>(ascii[i]);
    if (byte == '%') {
      const std::string_view digits = ascii.substr(i + 1, 2);
      if (digits.size() != 2 || std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) {
        throw InputError("a setting is malformed");
      }
      i += 2;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

std::optional<std::string> first_not_finite(const Tensors& tensors) {
  std::vector<const Tensors::value_type*> suspects;
  for (const auto& each : tensors) suspects.push_back(&each);
  for_each_in_parallel(std::ssize(suspects), [&](Index i) {
    if (all_finite(suspects[i]->second.values)) suspects[i] = nullptr;
  });
  std::erase(suspects, nullptr);
  return suspects.empty() ? std::nullopt : std::optional(suspects.front()->first);
}

// Says what is wrong with the checkpoint, or returns an empty string.
std::string defect_of(const Checkpoint& checkpoint) {
  const auto alike = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.shape == other.second.shape;
  };
  for (const auto& [prefix, group] : kGroups) {
    const Tensors& tensors = checkpoint.*group;
    if (group != &Checkpoint::exchange && !tensors.empty() && !std::ranges::equal(tensors, checkpoint.weights, alike)) {
      return fmt::format("its tensors {}* do not match its weights", prefix);
    }
    if (const std::optional<std::string> name = first_not_finite(tensors))
      return fmt::format("{}{} holds a value that is not finite", prefix, *name);
  }
  const RunPosition& at = checkpoint.position;
  if (checkpoint.weights.empty() || (checkpoint.mean.empty() && !checkpoint.mean_square.empty()) ||
      checkpoint.best_weights.empty() != (at.best_step == 0)) {
    return "some of its tensors are missing";
  }
  const ScalingProgress& scaling = at.scaling;
  if (scaling != ScalingProgress() && (scaling.scale < LossScale::kLeast || scaling.scale > LossScale::kMost ||
                                       scaling.clean_steps > at.step - scaling.skipped_steps)) {
    return "its loss scale is out of range, or does not go with its steps";
  }
  return at.best_step <= at.step && at.step <= checkpoint.planned_steps ? "" : "its steps are out of order";
}

int data_rules_in(const TensorMetadata& metadata) {
  const int version = metadata.contains(kDataRulesKey) ? parse_number<int>(metadata.at(kDataRulesKey)).value_or(0) : 1;
  if (version < 1) throw InputError(fmt::format("it has no valid {}", kDataRulesKey));
  return version;
}

Checkpoint unpack(TensorFile file, int format) {
  if (file.metadata[kChecksumKey] != checksum_of(file)) throw InputError("its checksum does not match its contents");
  Checkpoint checkpoint{.data_rules = data_rules_in(file.metadata)};
  for_each_number(checkpoint, format, [&]<class Number>(const char* key, Number& number) {
    constexpr double kLargestCount = 0x1p62;
    const std::optional<Number> read = parse_number<Number>(file.metadata[key]);
    const auto value = static_cast<double>(read.value_or(0));
    if (!read || !std::isfinite(value) || (std::is_integral_v<Number> && (value < 0 || value > kLargestCount))) {
      throw InputError(fmt::format("it has no valid {}", key));
    }
    number = *read;
  });
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(kSettingPrefix))
      checkpoint.settings[unescaped(key.substr(kSettingPrefix.size()))] = unescaped(value);
  }
  for (auto& entry : file.tensors) {
    const auto* group =
        std::ranges::find_if(kGroups, [&](const auto& each) { return entry.first.starts_with(each.first); });
    (checkpoint.*group->second)[entry.first.substr(group->first.size())] = std::move(entry.second);
  }
  if (const std::string defect = defect_of(checkpoint); !defect.empty()) throw InputError(defect);
  return checkpoint;
}

}  // namespace

std::string checksum_of(const TensorFile& file) {
  Fingerprint sum;
  const auto add = [&](const auto& items) { sum.add(std::as_bytes(std::span(items))); };
  for (const auto& [key, value] : file.metadata) {
    if (key == kChecksumKey) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(name);
    add(tensor.shape);
    add(tensor.values);
  }
  return fmt::format("{:016x}", sum.value());
}

TensorFile checkpoint_file(Checkpoint checkpoint) {
  if (const std::string defect = defect_of(checkpoint); !defect.empty()) throw std::runtime_error(defect);
  TensorFile file;
  const int format = checkpoint.position.scaling.scale > 0 ? kFormatWithLossScale : checkpoint.exchange.empty() ? 1 : 2;
  file.metadata[kCheckpointFormatKey] = std::to_string(format);
  for_each_number(checkpoint, format,
                  [&](const char* key, auto number) { file.metadata[key] = fmt::format("{}", number); });
  if (checkpoint.data_rules > 1) file.metadata[kDataRulesKey] = std::to_string(checkpoint.data_rules);
  for (const auto& [name, value] : checkpoint.settings) {
    file.metadata[std::string(kSettingPrefix) + escaped(name)] = escaped(value);
  }
  for (const auto& [prefix, group] : kGroups) {
    for (auto& [name, tensor] : checkpoint.*group) file.tensors[std::string(prefix) + name] = std::move(tensor);
  }
  file.metadata[kChecksumKey] = checksum_of({});  // keeps its place
  return file;
}

void write_checkpoint(const std::filesystem::path& path, TensorFile& file) {
  constexpr std::size_t kLeastValuesForAThread = std::size_t{1} << 20;
  std::size_t values = 0;
  for (const auto& each : file.tensors) values += each.second.values.size();
  if (values < kLeastValuesForAThread) {
    file.metadata[kChecksumKey] = checksum_of(file);
    return write_safetensors(path, file);
  }
  std::future<std::string> checksum = std::async(std::launch::async, [&] { return checksum_of(file); });
  write_safetensors(path, file, [&] {
    file.metadata.at(kChecksumKey) = checksum.get();
    return file.metadata;
  });
}

Checkpoint checkpoint_in(TensorFile file, const std::string& name) {
  if (!file.metadata.contains(kCheckpointFormatKey)) throw InputError(fmt::format("{} is not a checkpoint", name));
  const int format = parse_number<int>(file.metadata[kCheckpointFormatKey]).value_or(0);
  if (format > kCheckpointFormat) {
    throw InputError(fmt::format("{}: its format is {}, and this Lockstep reads format {}; upgrade it", name, format,
                                 kCheckpointFormat));
  }
  try {
    if (format < 1) throw InputError("it has no valid format");
    return unpack(std::move(file), format);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is damaged: {}", name, error.what()));
  }
}

int data_rules_of_checkpoint(const std::filesystem::path& path) {
  return data_rules_in(read_safetensors_metadata(path));
}

Checkpoint read_checkpoint(const std::filesystem::path& path) { return checkpoint_in(read_safetensors(path), path); }

}  // namespace lockstep
