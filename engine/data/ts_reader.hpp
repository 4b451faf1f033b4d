// The .ts format of aeon and sktime. After the header, a line is a sequence: channels split by ":", a channel's values
// split by ",", and the label or target last. docs/data.md has the details.
#pragma once

#include <filesystem>

#include "engine/data/missing.hpp"
#include "engine/data/sequence_set.hpp"

namespace lockstep {

struct TsContents {
  SequenceSet set;
  Index mended = 0;   // sequences that had missing values
  Index skipped = 0;  // sequences left without a step or a target
};

// Anything wrong with the file is an InputError with its line.
TsContents read_ts(const std::filesystem::path& path, MissingPolicy missing);

}  // namespace lockstep
