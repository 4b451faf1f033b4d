#include "apps/cli/trainer_command.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/config_file.hpp"
#include "apps/cli/settings.hpp"
#include "engine/data/text/words.hpp"
#include "engine/run/model_file.hpp"
#include "engine/run/run_start.hpp"

namespace lockstep {
namespace {

void add_entries(const std::vector<ConfigEntry>& entries, Flags& flags, Arguments& arguments) {
  for (const GivenFlag& flag : flags_in(entries, flags)) flag.append_to(arguments);
  for (const ConfigEntry& entry : entries) flags.set_origin(entry.flag, entry.place);
}

// The file may come from anyone, so it can set only the flags that shape a model.
std::vector<ConfigEntry> model_entries(const TensorMetadata& saved, const TrainedKind& kind, const Flags& flags,
                                       const std::string& place) {
  std::vector<std::string> names{"--cell", "--hidden", "--layers", "--pool", "--widths", "--activation", "--channels"};
  names.insert(names.end(), kind.size_flags.begin(), kind.size_flags.end());
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : saved) {
    const std::string flag = "--" + key;
    if (std::ranges::count(names, flag) > 0 && flags.has(flag)) entries.push_back({flag, {value}, place});
    if (key == "directions" && value == "1" && flags.has("--unidirectional"))
      entries.push_back({"--unidirectional", {"true"}, place});
  }
  return entries;
}

void follow_first_run(const TrainedKind& kind, Flags& flags, Arguments& arguments, DataOptions& data) {
  std::string run;
  for (const auto& [flag, value] : spelled_flags(arguments)) run = flag == "--fine-tune" ? value : run;
  if (run.empty()) return;
  const std::filesystem::path path = model_file_in(run);
  TensorFile file = read_safetensors(path);
  data.recipe = data_recipe_in(file, path);
  if (!data.recipe) {
    throw InputError(
        fmt::format("--fine-tune needs the model of a run that was trained on a file, and {} has no record of such "
                    "data; --init takes weights alone",
                    path.string()));
  }
  if (file.metadata["model"] != kind.name) {
    throw InputError(fmt::format("the model of {} is {}, and this program trains {}", run,
                                 excerpt(file.metadata["model"]), excerpt(kind.name)));
  }
  std::vector<ConfigEntry> entries = model_entries(file.metadata, kind, flags, path.string());
  std::erase_if(entries, [&](const ConfigEntry& entry) { return is_overridden(entry.flag, arguments); });
  add_entries(entries, flags, arguments);
}

}  // namespace

bool parse_trainer_command(const World& world, const Arguments& arguments, const TrainedKind& kind, Flags& flags,
                           TrainingOptions& options) {
  flags.group("Options");
  flags.add("--config", "FILE", "Flags as lines such as hidden = 32; each run saves its own config.toml",
            [](const std::string& /*taken out beforehand*/) {});
  Arguments in_force = arguments;
  world.agree([&] {
    add_entries(take_config_entries(in_force), flags, in_force);
    follow_first_run(kind, flags, in_force, options.data);
  });
  require_same_flags(world, in_force);  // each rank has read its own files
  if (!flags.parse(world, in_force)) return false;
  if (options.resume && options.out && options.data.train)
    options.data.rules_version = data_rules_to_resume(world, *options.out);
  return true;
}

}  // namespace lockstep
