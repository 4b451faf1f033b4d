// Sequences in .npy arrays: the inputs, and beside them the targets and the lengths. docs/data.md has the shapes.
#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

// The arrays stay mapped. Only class labels, and sequences that --missing mends, are held in memory.
DataFile read_arrays(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep
