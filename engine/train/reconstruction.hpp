// How well an autoencoder reconstructs each sequence. A sequence that is unlike the training data is reconstructed
// badly, so the error is also an anomaly score.
#pragma once

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// For each slot of the batch, the mean squared error over its steps and channels, in the units of the loss.
std::vector<float> sample_errors(const Batch& batch, ConstMatrix outputs, Stream& stream);

// The text of a CSV file with each sample's error, in the order of the user's files: the training set, then the
// validation set. Every rank must call it, and only the root gets the text.
std::string reconstruction_errors(Platform& platform, const Model& model, SequenceData& data, int micro_batches);

}  // namespace lockstep
