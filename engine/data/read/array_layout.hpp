// What the axes of .npy arrays mean.
#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

struct ArrayLayout {
  SequenceSet set;  // with every array mapped, class labels too; a sequence may be empty, or end in padding
  std::string description;
};

// Of the arrays' elements, only the lengths are read.
ArrayLayout lay_out_arrays(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep
