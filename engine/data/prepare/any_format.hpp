#pragma once

#include <fmt/format.h>

#include "engine/data/read/data_file.hpp"

namespace lockstep {

// Tells the format from the file's name or its first bytes, and reads it.
inline DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options) {
  if (is_npy_file(path)) return read_arrays(path, options);
  TextLines lines(path);
  if (options.arrays.targets || options.arrays.lengths || options.channels_first) {
    throw InputError(fmt::format("{}, {} and {} are for a .npy array, and {} is not one",
                                 options.array_settings.targets, options.array_settings.lengths,
                                 setting::kChannelsFirst, path.string()));
  }
  return is_ts_file(lines) ? read_ts(lines, options) : read_table(lines, options);
}

}  // namespace lockstep
