#include "engine/data/prepare/any_format.hpp"

#include <fmt/format.h>

#include "engine/data/read/table/reader.hpp"
#include "engine/data/read/ts_header.hpp"

namespace lockstep {
namespace {

bool is_ts_file(TextLines& lines) {
  if (folded(lines.path().extension().string()) == ".ts") return true;
  constexpr std::size_t kHeadBytes = 65536;
  for (std::string_view rest = lines.ahead(kHeadBytes); !rest.empty();) {
    const std::string_view line = trimmed(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(rest.find('\n') + 1);
    if (line.empty() || is_ts_comment(line)) continue;
    if (!line.starts_with('@')) return false;
    const std::string key = folded(line.substr(0, line.find_first_of(" \t")));
    if (key == "@relation") lines.fail("this is an ARFF file; save it as .ts or as CSV");
    if (key == "@data") return true;
  }
  return false;
}

}  // namespace

DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options) {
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
