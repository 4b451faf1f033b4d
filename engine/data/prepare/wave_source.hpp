#pragma once

#include "engine/data/prepare/sequence_data.hpp"

namespace lockstep {

// The autoencoder's built-in workload: noisy sine waves that are their own targets, fresh at every step.
SequenceData built_in_waves(const DataOptions& options);

}  // namespace lockstep
