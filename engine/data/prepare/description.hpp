// Tells the user what was read, and what was made of it.
#pragma once

#include "engine/data/prepare/statistics.hpp"
#include "engine/data/read/data_file.hpp"

namespace lockstep {

// A column can be constant only because fp32 lost its digits, as with seconds since 1970, so the user is told.
std::vector<std::string> constant_column_notes(const SampleStatistics& statistics, const Features& features);

// A note, if an input that was constant in training has other values in these rows.
std::vector<std::string> moved_constant_notes(const Selection& selection, const ColumnScaling& inputs,
                                              const Features& features);

// "100 sequences of 128 to 362 steps, 17731 windows of 30"
std::string describe_samples(const Selection& selection, const SampleList& samples);

// The file's line, and the details under it. `file` has given its set to `selection`, and gains a note for each cause
// that leaves samples out.
std::vector<std::string> describe_file(DataFile& file, const Selection& selection, const SampleList& samples);

// A detail for each step that makes more of the table than its columns.
std::vector<std::string> describe_rules(const SampleRules& rules, Index inputs);

}  // namespace lockstep
