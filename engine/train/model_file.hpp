// model.safetensors: the weights under PyTorch's names, and under "data." what turns raw values into the model's.
#pragma once

#include <filesystem>

#include "engine/data/sequence_data.hpp"
#include "engine/layers/model.hpp"

namespace lockstep {

constexpr int kModelFormat = 1;

void save_model(const std::filesystem::path& path, Model& model, const SequenceData& data, Stream& stream);

// The flat weights for ParameterStore::upload, from a saved model or a plain PyTorch state dict. A file that does not
// hold exactly this model's tensors, in their shapes and finite, is an InputError.
std::vector<float> read_weights(const std::filesystem::path& path, const ParameterStore& parameters);

}  // namespace lockstep
