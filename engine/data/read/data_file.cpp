#include "engine/data/read/data_file.hpp"

#include <fmt/format.h>

#include "engine/data/read/formats.hpp"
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
  return is_ts_file(lines) ? read_ts(lines, files, options) : read_tables(lines, files, options);
}

}  // namespace

DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options) {
  const FileList files = list_data_files(path, options);
  DataFile file = read_in_its_format(files, options);
  file.notes.insert(file.notes.begin(), files.notes.begin(), files.notes.end());
  if (!files.is_one_named_file) {
    std::vector<std::string> names;
    names.reserve(files.paths.size());
    for (const std::filesystem::path& each : files.paths) names.push_back(each.filename().string());
    file.details.insert(file.details.begin(), fmt::format("{}: {}", counted(names.size(), "file"), listed(names)));
  }
  return file;
}

}  // namespace lockstep
