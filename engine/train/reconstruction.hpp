// How well an autoencoder gives back each sequence. One that is unlike those it trained on comes back badly, so this is
// also a score for anomalies.
#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// The text of a CSV file with a row a sample, in the order of the user's files: the training set, then the validation
// set. A sample's error is the mean square over its steps and channels, in the units that the loss has.
//
// Communicates, and waits for the device. Only the root gets the text.
std::string reconstruction_errors(Platform& platform, Model& model, SequenceData& data, int micro_batches);

}  // namespace lockstep
