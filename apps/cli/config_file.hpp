// A trainer's flags as a TOML file: "hidden = 32" stands for --hidden 32. docs/training.md has the rules.
#pragma once

#include "apps/cli/flags.hpp"

namespace lockstep {

struct ConfigEntry {
  std::string flag;  // with its dashes
  std::vector<std::string> values;
  std::string place;  // "FILE:LINE"
};

// Removes each --config FILE from the arguments, and returns the entries of those files that neither a later file nor
// an argument overrides. Their paths are made relative to the current folder. A bad file is an InputError.
std::vector<ConfigEntry> take_config_entries(Arguments& arguments);

// The entries as flags. One that `flags` does not have, or that has the wrong number of values, is an InputError.
std::vector<GivenFlag> flags_in(const std::vector<ConfigEntry>& entries, const Flags& flags);

// Whether one of the arguments takes the place of this flag: the flag itself, or one that answers the same question.
bool is_overridden(const std::string& flag, const Arguments& arguments);

// The lines of a file that gives these flags from any folder. It leaves out those that say where the results go.
std::string config_lines(const std::vector<GivenFlag>& given);

}  // namespace lockstep
