#include "apps/diagnose/stored_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "apps/cli/config_file.hpp"
#include "apps/cli/forecast_flags.hpp"
#include "apps/cli/settings.hpp"
#include "apps/cli/training_flags.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep::diagnose {
namespace {

namespace fs = std::filesystem;

bool sets_output_or_length(const std::string& name) {
  constexpr std::array kNames{"--out",  "--errors",           "--overwrite", "--resume",
                              "--json", "--checkpoint-every", "--steps",     "--epochs"};
  return std::ranges::count(kNames, name) > 0;
}

bool has_a_file(const GivenFlag& flag) { return flag.value && names_a_file(flag.name, *flag.value); }

// Letters and digits are always allowed.
bool consists_of(const std::string& text, std::string_view signs) {
  return std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || signs.find(letter) != std::string_view::npos;
  });
}

bool is_flag_name(const std::string& name) {
  return name.size() > 2 && std::isalpha(static_cast<unsigned char>(name[2])) != 0 && consists_of(name, "-_.");
}

// The flags that only some trainers have. The trainer itself checks the range of each value.
void add_model_flags(Flags& flags) {
  for (const char* name :
       {"--cell", "--hidden", "--layers", "--dropout", "--pool", "--widths", "--activation", "--channels", "--layout",
        "--noise", "--images", "--size", "--lstm-kernel", "--mlp-kernel", "--conv-kernel"}) {
    flags.add(name, "", "", [name](const std::string& text) {
      if (!consists_of(text, "+-.,"))
        throw InputError(fmt::format("{} takes a number or a word, not \"{}\"", name, text));
    });
  }
  flags.add("--errors", "", "", [](const std::string& /*path*/) {});
  flags.toggle(
      "--unidirectional", [] {}, "");
}

void add_any_trainers_flags(Flags& flags, TrainingOptions& options) {
  add_data_flags(flags, options.data);
  add_regression_flags(flags, options.data);
  add_horizon_flag(flags, options.data);
  add_gap_flag(flags, options.data);
  add_built_in_flags(flags, options.data);
  add_training_flags(flags, options);
  add_model_flags(flags);
}

std::vector<GivenFlag> parse(const Arguments& stored, bool users_trainer) {
  for (const std::string& word : stored) {
    if (word.find('\0') != std::string::npos) throw InputError("an argument holds a NUL character");
  }
  TrainingOptions options;
  Flags flags("", "", "");
  add_any_trainers_flags(flags, options);
  std::set<std::string> sizes;
  for (const auto& [name, value] : spelled_flags(stored)) {
    if (!users_trainer || !is_flag_name(name) || flags.has(name) || !parse_number<Index>(value)) continue;
    sizes.insert(name);
    flags.add(name, "", "",
              [size = name](const std::string& text) { Flags::parse_integer(size, text, 1, kLargestWidth); });
  }
  std::vector<GivenFlag> given = flags.parse_stored(stored);
  for (GivenFlag& flag : given) {
    // As one word, mpirun cannot take it for an option of its own.
    if (sizes.contains(flag.name)) flag = {flag.name + "=" + flag.value.value_or(""), std::nullopt};
  }
  return given;
}

}  // namespace

Arguments flags_to_repeat(const Arguments& stored, const fs::path& directory, bool users_trainer) {
  Arguments words;
  std::error_code absent;
  for (GivenFlag& flag : parse(stored, users_trainer)) {
    if (sets_output_or_length(flag.name)) continue;
    if (has_a_file(flag)) {
      const bool elsewhere = fs::is_directory(directory, absent) && !fs::equivalent(directory, ".", absent);
      const fs::path path = elsewhere ? fs::absolute(directory) / *flag.value : fs::path(*flag.value);
      if (fs::is_other(path, absent)) {
        throw InputError(fmt::format("{} names {}, which is a device, pipe or socket", flag.name, path.string()));
      }
      flag.value = path.string();
    }
    flag.append_to(words);
  }
  return words;
}

Arguments with_flags_of_config(Arguments words) {
  TrainingOptions options;
  Flags flags("", "", "");
  add_any_trainers_flags(flags, options);
  for (const GivenFlag& flag : flags_in(take_config_entries(words), flags)) {
    if (!sets_output_or_length(flag.name)) flag.append_to(words);
  }
  return words;
}

Arguments flags_to_try(const Arguments& stored) {
  Arguments words;
  for (const GivenFlag& flag : parse(stored, false)) {
    if (sets_output_or_length(flag.name) || has_a_file(flag)) {
      throw InputError(fmt::format("advice may not set {}", flag.name));
    }
    flag.append_to(words);
  }
  return words;
}

}  // namespace lockstep::diagnose
