#pragma once

#include "engine/data/prepare/sequence_data.hpp"

namespace lockstep {

// Reads the training and the validation data, and makes their sources.
SequenceData load_files(const DataOptions& options);

}  // namespace lockstep
