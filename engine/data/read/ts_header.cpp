#include "engine/data/read/ts_header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/data/limits.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  for (; !line.empty(); line = trimmed(line)) {
    if (std::ssize(words) > kMostColumns + 2) break;
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    const std::size_t length = std::min(word.find("\xc2\xa0"), word.size());
    words.emplace_back(line.substr(0, length));
    line.remove_prefix(length);
  }
  return words;
}

bool is_true(const std::vector<std::string>& words, const TextLines& lines) {
  const std::string value = words.size() > 1 ? folded(words[1]) : "";
  if (value != "true" && value != "false") lines.fail(fmt::format("{} must be followed by true or false", words[0]));
  return value == "true";
}

Index count_in(const std::vector<std::string>& words, const TextLines& lines) {
  const std::optional<Index> count = words.size() == 2 ? parse_number<Index>(words[1]) : std::nullopt;
  if (!count || *count < 1 || *count > kMostColumns) {
    lines.fail(fmt::format("{} must be followed by a whole number from 1 to {}", words[0], kMostColumns));
  }
  return *count;
}

std::vector<std::string> classes_in(const std::vector<std::string>& words, const TextLines& lines) {
  std::vector<std::string> classes(words.begin() + 2, words.end());
  if (classes.empty()) lines.fail("@classLabel true must be followed by the names of the classes");
  if (std::ssize(classes) > kMostColumns) lines.fail(fmt::format("this is over the limit of {} classes", kMostColumns));
  std::set<std::string_view> seen;
  for (const std::string& name : classes) {
    if (!seen.insert(name).second) lines.fail(fmt::format("the class {} is listed twice", excerpt(name)));
  }
  return classes;
}

}  // namespace

TsHeader read_ts_header(TextLines& lines) {
  TsHeader header;
  bool has_targets = false;
  while (const std::optional<std::string_view> text = lines.next()) {
    const std::string_view line = trimmed(*text);
    if (is_ts_comment(line)) continue;
    if (!line.starts_with('@')) {
      lines.fail(fmt::format("expected a .ts header line such as @classLabel, or @data, but found {}", excerpt(line)));
    }
    const std::vector<std::string> words = words_of(line);
    const std::string key = folded(words[0]);
    if (key == "@timestamps") header.time_stamps = is_true(words, lines);
    if (key == "@univariate" && is_true(words, lines) && header.channels == 0) header.channels = 1;
    if (key == "@dimensions" || key == "@dimension") header.channels = count_in(words, lines);
    if (key == "@classlabel" && is_true(words, lines)) header.classes = classes_in(words, lines);
    if (key == "@targetlabel") has_targets = is_true(words, lines);
    if (key != "@data") continue;

    if (words.size() > 1) lines.fail("@data must stand alone on its line");
    if (has_targets && !header.classes.empty()) lines.fail("@classLabel and @targetLabel are both true; keep one");
    if (has_targets || !header.classes.empty()) header.task = has_targets ? Task::regress : Task::classify;
    return header;
  }
  lines.fail("the file ends before its @data line; is it a .ts file?");
}

}  // namespace lockstep
