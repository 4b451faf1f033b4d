// A file of results that the user named, such as the predictions.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/io/files.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

struct OutputFileRules {
  std::vector<std::optional<std::filesystem::path>> inputs;  // which the file must not replace
  std::string extension;                                     // such as ".csv"; empty for any
  std::optional<std::filesystem::path> future_folder;        // is made before the file is written, so it may be missing
};

// Call it before the work, so that a long job does not end with a file that cannot be written. Throws an InputError
// that names the setting which gave the path.
void check_output_file(Setting setting, const std::filesystem::path& path, const OutputFileRules& rules);

// Lets `write` fill the file piece by piece. A reader sees either the old file or the whole new one.
void write_output_file(const std::filesystem::path& path, const std::function<void(OutputFile&)>& write);

}  // namespace lockstep
