// What the user is told about the data that was read.
#pragma once

#include "engine/data/prepare/samples.hpp"
#include "engine/data/read/data_file.hpp"

namespace lockstep {

// "100 sequences of 128 to 362 steps, 17731 windows of 30"
std::string describe_samples(const Selection& selection, const SampleList& samples);

// The file's line, and the details under it. `file` has given its set to `selection`.
std::vector<std::string> describe_file(const DataFile& file, const Selection& selection, const SampleList& samples);

// If there are sequences that no window fits.
std::optional<std::string> note_on_short_sequences(const Selection& selection, const SampleList& samples);

}  // namespace lockstep
