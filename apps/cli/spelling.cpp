#include "apps/cli/spelling.hpp"

namespace lockstep {

std::string flag_of(Setting setting) { return fmt::format("--{}", setting.name); }

std::string spell_settings(std::string_view text) {
  std::string spelt;
  while (true) {
    const std::size_t open = text.find(Setting::kOpen);
    const std::size_t close = text.find(Setting::kClose, open);
    if (close == std::string_view::npos) return spelt.append(text);
    const std::size_t name = open + Setting::kOpen.size();
    spelt.append(text.substr(0, open)).append(flag_of({text.substr(name, close - name)}));
    text.remove_prefix(close + Setting::kClose.size());
  }
}

std::vector<std::string> spell_changes(std::span<const SettingChange> changes) {
  std::vector<std::string> arguments;
  for (const SettingChange& change : changes) {
    arguments.push_back(flag_of(change.setting));
    if (!change.value.empty()) arguments.push_back(change.value);
  }
  return arguments;
}

}  // namespace lockstep
