#pragma once

#include "engine/data/normalization.hpp"
#include "engine/layers/model.hpp"
#include "engine/record/result.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// Goes through the source once, each sample on one rank. Communicates, and waits for the device.
Validation evaluate(Platform& platform, Model& model, SampleSource& source, const ColumnScaling& target_scaling,
                    int micro_batches);

}  // namespace lockstep
