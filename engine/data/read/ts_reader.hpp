// The .ts format of aeon and sktime. After the header, a line is a sequence: channels split by ":", a channel's values
// split by ",", and the label or target last. docs/data.md has the details.
#pragma once

#include "engine/data/read/data_file.hpp"
#include "engine/data/text/lines.hpp"

namespace lockstep {

DataFile read_ts(TextLines& lines, const ReadOptions& options);

}  // namespace lockstep
