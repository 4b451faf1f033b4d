#include "apps/cli/config_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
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

// CLI11 would also cut a value such as "#N/A" short.
std::string_view without_comment(std::string_view line, const TextLines& lines) {
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (quote != 0) {
      if (letter == quote && !(quote == '"' && line[at - 1] == '\\')) quote = 0;
      continue;
    }
    if (at > 0 && std::string_view(" \t=,[]\"'").find(line[at - 1]) == std::string_view::npos) continue;
    if (letter == '#' || (letter == ';' && at == 0)) return trimmed(line.substr(0, at));
    if (letter == '"' || letter == '\'') quote = letter;
  }
  if (quote != 0) lines.fail("a quote is not closed");
  return line;
}

// CLI11 gets one entry at a time, since it keeps no line numbers and joins entries that have one key.
std::optional<ConfigEntry> next_entry(TextLines& lines) {
  std::string text;
  while (text.empty() || (text.starts_with('[') && text.ends_with(']'))) {  // a section is only a heading
    const std::optional<std::string_view> line = lines.next();
    if (!line) return std::nullopt;
    text = without_comment(trimmed(*line), lines);
  }
  const Index first_line = lines.line();
  const std::size_t equals = text.find('=');
  if (equals != std::string::npos)  // text from a web page may have no-break spaces here
    text = fmt::format("{}={}", trimmed(text.substr(0, equals)), trimmed(text.substr(equals + 1)));
  const bool is_list = equals != std::string::npos && text[text.find('=') + 1] == '[';
  while (is_list && !text.ends_with(']')) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) lines.fail_at(first_line, "this list has no closing ]");
    text += without_comment(trimmed(*line), lines);
  }
  if (text.ends_with('='))
    lines.fail(fmt::format("{} has no value; one that begins with # needs quotes", excerpt(text)));

  CLI::ConfigTOML reader;
  reader.comment('\n');
  if (!is_list) reader.arrayDelimiter('\n');  // spaces and commas are then part of the value
  std::istringstream stream(text);
  std::vector<CLI::ConfigItem> items;
  try {
    items = reader.from_config(stream);
  } catch (const std::exception& error) {
    lines.fail_at(first_line, error.what());
  }
  if (items.empty() || (equals == std::string::npos && text.find_first_of(" \t:") != std::string::npos))
    lines.fail(fmt::format("{} is not a line such as hidden = 32", excerpt(text)));

  std::string key = folded(items.back().fullname());
  std::ranges::replace(key, '_', '-');
  if (is_list) std::erase(items.back().inputs, "");  // which a space before a comma gives
  return ConfigEntry{key.starts_with("--") ? key : "--" + key, std::move(items.back().inputs),
                     fmt::format("{}:{}", lines.path().string(), first_line)};
}

std::vector<ConfigEntry> read_config(const fs::path& path) {
  std::error_code absent;
  if (fs::is_other(path, absent)) throw InputError(fmt::format("--config {} is not a plain file", path.string()));
  if (!TextLines(path).next()) throw InputError(fmt::format("--config {} is empty", path.string()));
  TextLines lines(path);
  std::vector<ConfigEntry> entries;
  while (std::optional<ConfigEntry> entry = next_entry(lines)) {
    if (const auto earlier = std::ranges::find(entries, entry->flag, &ConfigEntry::flag); earlier != entries.end()) {
      lines.fail(fmt::format("{} is already set at {}; write several values as a list, [\"a\", \"b\"]",
                             excerpt(entry->flag.substr(2)), earlier->place));
    }
    for (std::string& value : entry->values) {
      const bool is_path = names_a_file(entry->flag, value) || has_flag({"--out", "--errors"}, entry->flag);
      if (is_path && !value.empty()) value = (path.parent_path() / value).string();
    }
    entries.push_back(std::move(*entry));
  }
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

std::string toml_value(const std::string& text) {
  if (parse_number<double>(text) || text.ends_with('\\')) return text;  // a backslash would escape the closing quote
  if (text.find_first_of("\"\\") == std::string::npos) return '"' + text + '"';
  if (text.find('\'') == std::string::npos) return "'" + text + "'";
  return '"' + CLI::detail::find_and_replace(text, "\"", "\\\"") + '"';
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
    const bool is_list =
        entry.values.size() > 1 || values.find("\\\"") != std::string::npos;  // only lists have escapes
    text += fmt::format("{} = {}\n", entry.flag.substr(2), is_list ? "[" + values + "]" : values);
  }
  return text;
}

}  // namespace lockstep
