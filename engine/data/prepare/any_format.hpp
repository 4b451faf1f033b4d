#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

// Tells the format from the file's name or its first bytes, and reads it.
DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep
