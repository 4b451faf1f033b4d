// model.safetensors: the weights under PyTorch's names, and under "data." what turns raw values into the model's.
#pragma once

#include <filesystem>

#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/safetensors.hpp"
#include "engine/layers/model.hpp"

namespace lockstep {

constexpr int kModelFormat = 1;

// False if it leaves every value as it is.
bool standardises(const Normalization& normalization);

TensorFile file_without_weights(const Model& model, const SequenceData& data);
void save_model(const std::filesystem::path& path, Model& model, const SequenceData& data, Stream& stream);

struct StartingWeights {
  std::vector<float> flat;         // for ParameterStore::upload
  std::vector<std::string> notes;  // where the file was made for other pooling, classes or scaling than this run's
};

// Reads a saved model, a checkpoint or a plain PyTorch state dict, whose modules may have other names. A file that does
// not hold exactly this model's tensors, in their shapes and finite, is an InputError.
StartingWeights read_weights(const std::filesystem::path& path, Model& model, const SequenceData& data);
// Reads a saved model. If this one has another horizon or other quantiles, its head starts from the seed's values.
StartingWeights weights_to_fine_tune(const std::filesystem::path& path, Model& model, const SequenceData& data,
                                     std::uint64_t seed);

// Takes the weights, by their exact names, from a file that has been read. It keeps only its "data." tensors. `path` is
// for messages.
std::vector<float> take_weights(TensorFile& file, Model& model, const std::filesystem::path& path);

// There is no recipe for a model that was not trained on files, or for a plain state dict.
std::optional<DataRecipe> data_recipe_in(const TensorFile& file, const std::filesystem::path& path);

}  // namespace lockstep
