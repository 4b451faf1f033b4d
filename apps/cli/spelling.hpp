// The library refers to settings. Here they become flags.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/setting.hpp"

namespace lockstep {

std::string flag_of(Setting setting);
// The text of an error, a note or a piece of advice, with each setting that it refers to written as a flag.
std::string spell_settings(std::string_view text);
// The command-line arguments that make these changes.
std::vector<std::string> spell_changes(std::span<const SettingChange> changes);

}  // namespace lockstep
