#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/layers/model.hpp"
#include "engine/record/result.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// Goes through the validation data once, each sample on one rank. Communicates, and waits for the device.
Validation evaluate(Platform& platform, Model& model, const SequenceData& data, int micro_batches);

}  // namespace lockstep
