// The values of one line of a .ts file.
#pragma once

#include <vector>

#include "engine/data/read/missing.hpp"
#include "engine/data/text/lines.hpp"

namespace lockstep {

// A time stamp has separators of its own, so those within parentheses do not count. Stops after `most` + 1 fields.
std::vector<std::string_view> split_ts_fields(std::string_view text, char separator, Index most);

// Returns NaN for a missing value, and nothing for text that is not a number within fp32's range.
std::optional<float> parse_ts_value(std::string_view text);

// Returns [steps, channels]. A channel is missing after its end, and at each time that only other channels have.
std::vector<float> read_ts_steps(const std::vector<std::string_view>& texts, bool time_stamps,
                                 const MissingMarks& marks, const TextLines& lines);

}  // namespace lockstep
