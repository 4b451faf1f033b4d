#include "engine/data/read/data_file.hpp"

#include <fmt/format.h>

#include "engine/data/read/formats.hpp"
#include "engine/data/read/sentinels.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

DataFile read_in_its_format(const FileList& files, const ReadOptions& options) {
  const std::filesystem::path& first = files.paths.front();
  for (const std::filesystem::path& path : files.paths) {
    if (!is_npy_file(path)) continue;
    if (files.paths.size() == 1) return read_arrays(path, options);
    throw InputError(
        fmt::format("{} is a .npy array, and only text files are read as one set; give it alone, or join "
                    "the arrays with numpy.concatenate",
                    path.string()));
  }
  TextLines lines(first);
  if (options.arrays.targets || options.arrays.lengths || options.channels_first) {
    throw InputError(fmt::format("{}, {} and {} are for a .npy array, and {} is not one",
                                 options.array_settings.targets, options.array_settings.lengths,
                                 setting::kChannelsFirst, first.string()));
  }
  if (is_tsf_file(lines)) return read_tsf(lines, files, options);
  return is_ts_file(lines) ? read_ts(lines, files, options) : read_tables(lines, files, options);
}

}  // namespace

DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options) {
  const FileList files = list_data_files(path, options);
  DataFile file = read_in_its_format(files, options);
  const TableOptions& table = options.table;
  if (!file.columns && !options.training_columns &&
      (table.static_file || !table.categorical.empty() || table.rows_are_sequences)) {
    throw InputError(fmt::format("{}, {} and {} are for a table, and {} is not one", setting::kStatic,
                                 setting::kCategorical, setting::kLayout, files.name.string()));
  }
  file.notes.insert(file.notes.begin(), files.notes.begin(), files.notes.end());
  for (std::string& note :
       notes_on_sentinels(file.set, file.columns ? names_of(file.columns->targets) : std::vector<std::string>()))
    file.notes.push_back(std::move(note));
  if (!files.is_one_named_file) {
    std::vector<std::string> names;
    names.reserve(files.paths.size());
    for (const std::filesystem::path& each : files.paths) names.push_back(each.filename().string());
    file.details.insert(file.details.begin(), fmt::format("{}: {}", counted(names.size(), "file"), listed(names)));
  }
  return file;
}

}  // namespace lockstep
