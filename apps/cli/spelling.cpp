#include "apps/cli/spelling.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::array kSettings{LOCKSTEP_SETTINGS};

std::string flag_of(Setting setting) { return fmt::format("--{}", setting.name); }
std::string advised_flag(Setting advised) { return advised == setting::kRanks ? "-np" : flag_of(advised); }

std::vector<std::string> arguments_for(std::span<const SettingChange> changes) {
  std::vector<std::string> words;
  for (const auto& [advised, value] : changes) {
    if (!advised.name.empty()) words.push_back(advised_flag(advised));
    if (advised.name.empty() || !value.empty()) words.push_back(value);
  }
  return words;
}

std::vector<SettingChange> changes_in(std::span<const std::string> words) {
  std::vector<SettingChange> changes;
  bool after_flag = false;
  for (const std::string& word : words) {
    const auto* const advised = std::ranges::find(kSettings, word, advised_flag);
    if (after_flag && !word.empty() && !word.starts_with('-')) {
      changes.back().value = word;
    } else {
      changes.push_back(advised != kSettings.end() ? SettingChange{*advised} : SettingChange{.value = word});
    }
    after_flag = advised != kSettings.end();
  }
  return changes;
}

}  // namespace

std::string spell_settings(std::string_view text) {
  std::string spelt(text);
  if (spelt.find(Setting::kOpen) == std::string::npos) return spelt;
  for (const Setting setting : kSettings) {
    const std::string marker = fmt::to_string(setting);
    for (std::size_t place = 0; (place = spelt.find(marker, place)) != std::string::npos;)
      spelt.replace(place, marker.size(), flag_of(setting));
  }
  return spelt;
}

const Spelling kFlagSpelling{spell_settings, arguments_for, changes_in};

}  // namespace lockstep
