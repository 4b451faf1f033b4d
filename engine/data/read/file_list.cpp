// Which files a list of paths stands for. A folder also holds what its owner and their system left there.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/data/limits.hpp"
#include "engine/data/read/formats.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Hidden files, backups, lock files, and what describes the data.
bool is_clutter(const fs::path& path) {
  const std::string name = folded(path.filename().string());
  return name.starts_with('.') || name.starts_with('~') || name.ends_with('~') || name.starts_with("readme") ||
         is_one_of(name, {"thumbs.db", "desktop.ini", "__macosx"}) ||
         is_one_of(name.substr(0, name.find('.')), {"license", "licence", "copying", "citation", "changelog"});
}

// The name of a .txt or .dat file does not tell a table from prose.
bool is_mostly_numbers(const fs::path& path) {
  constexpr std::size_t kEnoughBytes = 16384;
  std::string bytes;
  InputFile(path).read_into(bytes, kEnoughBytes);
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  return 2 * std::ranges::count_if(bytes, is_digit) > std::ranges::count_if(bytes, is_letter);
}

bool holds_data(const fs::path& path) {
  std::error_code ignored;  // a file that cannot be reached is reported when it is opened
  if (fs::is_directory(path, ignored) || fs::is_other(path, ignored)) return false;
  const std::string extension = folded(path.extension().string());
  if (is_one_of(extension, {".csv", ".tsv", ".psv", ".ts", ".tsf"})) return true;
  return is_one_of(extension, {"", ".txt", ".dat", ".data", ".tab", ".asc"}) && is_mostly_numbers(path);
}

std::vector<fs::path> files_in(const fs::path& folder, const ReadOptions& options, std::vector<std::string>& notes) {
  std::error_code error;
  std::vector<std::string> names;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (std::ssize(names) == kMostFiles)
      throw InputError(fmt::format("{} is over the limit of {} files; join them, with a column of ids", folder.string(),
                                   kMostFiles));
    names.push_back(entry->path().filename().string());
  }
  if (error) throw InputError(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  std::ranges::sort(names, natural_less);

  std::vector<fs::path> files;
  std::vector<std::string> others;
  for (const std::string& name : names) {
    const fs::path path = folder / name;
    const std::optional<fs::path>& statics = options.table.static_file;
    if (is_clutter(path) || (statics && fs::equivalent(path, *statics, error))) continue;
    holds_data(path) ? files.push_back(path) : others.push_back(name + (fs::is_directory(path, error) ? "/" : ""));
  }
  if (files.empty()) {
    throw InputError(fmt::format(
        "the folder {} has no table, .ts or .tsf file{}", folder.string(),
        others.empty()
            ? ""
            : fmt::format(", only {}; name the files or folders to read, or save them as CSV", listed(others))));
  }
  if (!others.empty()) {
    notes.push_back(fmt::format("{}: passed over {}. A file or a folder is read if it is named itself.",
                                folder.string(), listed(others)));
  }
  return files;
}

}  // namespace

FileList list_data_files(const fs::path& path, const ReadOptions& options) {
  std::vector<fs::path> named{path};
  named.insert(named.end(), options.further_files.begin(), options.further_files.end());
  if (options.has_first_rules()) named = {named.back()};

  FileList list;
  std::set<fs::path> seen;
  std::vector<fs::path> distinct;
  for (const fs::path& each : named) {
    std::error_code error;  // a path that cannot be reached is reported when it is opened
    const bool is_folder = fs::is_directory(each, error);
    const std::size_t before = list.paths.size();
    for (const fs::path& file : is_folder ? files_in(each, options, list.notes) : std::vector{each}) {
      // Two links to one file are two files, as each has its own name.
      const fs::path whole = fs::weakly_canonical(fs::absolute(file, error).parent_path(), error) / file.filename();
      if (seen.insert(error ? file : whole).second) list.paths.push_back(file);
    }
    if (list.paths.size() > before) distinct.push_back(each.has_filename() ? each : each.parent_path());
    list.is_one_named_file = list.is_one_named_file && !is_folder && list.paths.size() == 1;
  }
  list.name = distinct.front();
  if (distinct.size() > 1) {
    list.name += fmt::format(" and {} more", distinct.size() - 1);
    list.notes.push_back(fmt::format("{} are read as one set: every path that is named counts, not only the last.",
                                     list.name.filename().string()));
  }
  return list;
}

}  // namespace lockstep
