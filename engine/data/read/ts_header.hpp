#pragma once

#include <vector>

#include "engine/data/source.hpp"
#include "engine/data/text/lines.hpp"

namespace lockstep {

// What the lines of a .ts file before @data say. Lengths are taken from the data itself, so their keys are skipped.
struct TsHeader {
  std::optional<Task> task;  // none if the sequences are unlabelled
  std::vector<std::string> classes;
  bool time_stamps = false;
  Index channels = 0;  // 0 if the header does not say
};

// Reads up to and including @data.
TsHeader read_ts_header(TextLines& lines);

inline bool is_ts_comment(std::string_view line) { return line.starts_with('#') || line.starts_with('%'); }

}  // namespace lockstep
