#include "apps/cli/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>

#include "apps/cli/settings.hpp"
#include "engine/data/text/lines.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool has_flag(std::initializer_list<std::string_view> flags, std::string_view flag) {
  return std::ranges::count(flags, flag) > 0;
}

std::string flag_text(const toml::node& value, const std::string& place) {
  if (!value.is_value()) throw InputError(place + ": a list may hold only texts and numbers");
  if (value.is_string()) return value.as_string()->get();
  if (value.is_integer()) return std::to_string(value.as_integer()->get());
  if (value.is_floating_point()) return fmt::to_string(value.as_floating_point()->get());
  std::ostringstream text;
  text << toml::toml_formatter(value);
  return text.str();
}

// A section is only a heading.
void collect_entries(const toml::table& table, const fs::path& path, std::multimap<Index, ConfigEntry>& by_line) {
  for (const auto& [key, node] : table) {
    if (node.is_table()) {
      collect_entries(*node.as_table(), path, by_line);
      continue;
    }
    std::string name = folded(key.str());
    std::ranges::replace(name, '_', '-');
    const Index line = key.source().begin.line;
    ConfigEntry entry{.flag = name.starts_with("--") ? name : "--" + name,
                      .place = fmt::format("{}:{}", path.string(), line)};
    if (node.is_array()) {
      for (const toml::node& value : *node.as_array()) entry.values.push_back(flag_text(value, entry.place));
    } else {
      entry.values.push_back(flag_text(node, entry.place));
    }
    by_line.emplace(line, std::move(entry));
  }
}

toml::table parse_toml(const fs::path& path) {
  std::error_code absent;
  if (fs::is_other(path, absent)) throw InputError(fmt::format("--config {} is not a plain file", path.string()));
  TextLines lines(path);
  std::string text;
  for (Index at = 1; const std::optional<std::string_view> line = lines.next(); at = lines.line())
    text.append(lines.line() - at, '\n').append(*line);  // empty lines are skipped, but count
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    lines.fail_at(error.source().begin.line,
                  fmt::format("this is not TOML, whose lines are such as hidden = 32 and train = 'load.csv' ({})",
                              error.description()));
  }
}

std::vector<ConfigEntry> read_config(const fs::path& path) {
  std::multimap<Index, ConfigEntry> by_line;
  collect_entries(parse_toml(path), path, by_line);
  std::vector<ConfigEntry> entries;
  for (auto& [line, entry] : by_line) {
    if (const auto earlier = std::ranges::find(entries, entry.flag, &ConfigEntry::flag); earlier != entries.end()) {
      throw InputError(fmt::format("{}: {} is already set at {}; write several values as a list, [\"a\", \"b\"]",
                                   entry.place, excerpt(entry.flag.substr(2)), earlier->place));
    }
    for (std::string& value : entry.values) {
      const bool is_path = names_a_file(entry.flag, value) || has_flag({"--out", "--errors"}, entry.flag);
      if (is_path && !value.empty()) value = (path.parent_path() / value).string();
    }
    entries.push_back(std::move(entry));
  }
  if (entries.empty()) throw InputError(fmt::format("--config {} sets nothing", path.string()));
  return entries;
}

// One that has no file after it stays, for the parser to reject.
std::vector<fs::path> take_config_paths(Arguments& arguments) {
  constexpr std::string_view kJoined = "--config=";
  std::vector<fs::path> paths;
  for (auto word = arguments.begin(); word != arguments.end();) {
    const bool joined = word->starts_with(kJoined);
    if (!joined && (*word != "--config" || word + 1 == arguments.end() || word[1].starts_with("--"))) {
      ++word;
      continue;
    }
    paths.emplace_back(joined ? word->substr(kJoined.size()) : word[1]);
    if (paths.back().empty()) throw InputError("--config was given an empty name");
    word = arguments.erase(word, word + (joined ? 1 : 2));
  }
  return paths;
}

// A number goes without quotes if it reads back as the same text, which 007 would not.
std::string toml_value(const std::string& text) {
  constexpr double kLargestPlain = 1e15;
  const std::optional<double> number = parse_number<double>(text);
  if (number && std::abs(*number) < kLargestPlain && text != "-0" && fmt::to_string(*number) == text) return text;
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

}  // namespace

bool is_overridden(const std::string& flag, const Arguments& arguments) {
  return std::ranges::any_of(spelled_flags(arguments), [&](const auto& argument) {
    const std::string& given = argument.first;
    const auto both_among = [&](std::initializer_list<std::string_view> flags) {
      return has_flag(flags, flag) && has_flag(flags, given);
    };
    return given == flag || both_among({"--steps", "--epochs"}) || both_among({"--init", "--fine-tune"}) ||
           both_among({"--resume", "--overwrite"}) || both_among({"--loss", "--quantiles"}) ||
           both_among({"--valid", "--holdout", "--valid-from"}) ||
           (flag.starts_with("--valid-") && has_flag({"--holdout", "--valid-from"}, given)) ||
           (has_flag({"--widths", "--channels"}, flag) && has_flag({"--hidden", "--layers"}, given)) ||
           (has_flag({"--widths", "--channels"}, given) && has_flag({"--hidden", "--layers"}, flag));
  });
}

std::vector<ConfigEntry> take_config_entries(Arguments& arguments) {
  const std::vector<fs::path> paths = take_config_paths(arguments);
  Arguments stronger = arguments;
  std::vector<ConfigEntry> all;
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    std::vector<ConfigEntry> entries = read_config(*path);
    // A file that may replace the run in its own folder has no such leave for another.
    const bool goes_elsewhere =
        std::ranges::count(entries, "--out", &ConfigEntry::flag) > 0 && is_overridden("--out", stronger);
    std::erase_if(entries, [&](const ConfigEntry& entry) {
      return is_overridden(entry.flag, stronger) || (goes_elsewhere && entry.flag == "--overwrite");
    });
    for (const ConfigEntry& entry : entries) stronger.push_back(entry.flag);
    all.insert(all.begin(), entries.begin(), entries.end());
  }
  return all;
}

std::vector<GivenFlag> flags_in(const std::vector<ConfigEntry>& entries, const Flags& flags) {
  std::vector<GivenFlag> given;
  for (const ConfigEntry& entry : entries) {
    const auto fail = [&](const std::string& problem) {
      throw InputError(fmt::format("{}: {} {}", entry.place, excerpt(entry.flag.substr(2)), problem));
    };
    if (has_flag({"--config", "--help", "--version"}, entry.flag)) fail("can be given only on the command line");
    if (!flags.has(entry.flag)) fail("is an unknown key; the keys are the flags that --help lists");
    const std::string value = fmt::to_string(fmt::join(entry.values, ","));
    switch (flags.kind_of(entry.flag)) {
      case FlagKind::toggle:
        if (has_flag({"true", "yes", "on", "1"}, folded(value))) {
          given.push_back({entry.flag, std::nullopt});
        } else if (!has_flag({"false", "no", "off", "0"}, folded(value))) {
          fail(fmt::format("must be true or false, not {}", excerpt(value)));
        }
        break;
      case FlagKind::single: given.push_back({entry.flag, value}); break;
      case FlagKind::repeated:
        for (const std::string& each : entry.values) given.push_back({entry.flag, each});
    }
  }
  return given;
}

std::string config_lines(const std::vector<GivenFlag>& given) {
  std::vector<ConfigEntry> entries;
  for (const auto& [flag, value] : given) {
    if (has_flag({"--out", "--errors", "--resume", "--overwrite", "--json"}, flag)) continue;
    auto entry = std::ranges::find(entries, flag, &ConfigEntry::flag);
    if (entry == entries.end()) entry = entries.insert(entry, {.flag = flag});
    std::error_code gone;
    entry->values.push_back(!value                       ? "true"
                            : names_a_file(flag, *value) ? toml_value(fs::absolute(*value, gone).string())
                                                         : toml_value(*value));
  }
  std::string text;
  for (const ConfigEntry& entry : entries) {
    const std::string values = fmt::to_string(fmt::join(entry.values, ", "));
    text += fmt::format("{} = {}\n", entry.flag.substr(2), entry.values.size() > 1 ? "[" + values + "]" : values);
  }
  return text;
}

}  // namespace lockstep
