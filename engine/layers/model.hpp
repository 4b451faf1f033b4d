#pragma once

#include <map>

#include "engine/data/batch.hpp"
#include "engine/layers/builder.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

// What it takes to build a model again. It is saved in the model's file, and its key "model" names the kind.
using ModelDescription = std::map<std::string, std::string>;

struct ModelDefinition {
  std::function<void(ModelBuilder&)> build;
  ModelDescription description;
  std::string summary;                     // a phrase for people, such as "MLP 3-128-3, relu"
  std::vector<Setting> size_settings;      // those that decide the shapes of its tensors
  std::uint64_t seed = 0;                  // of dropout
  std::optional<LstmVariant> lstm_kernel;  // by default, each LSTM gets the fastest that fits
};

// A network of layers, its parameters and its loss.
class Model : public Immovable {
 public:
  // The weights are undefined until initialize(), or until they are uploaded to parameters().
  Model(ModelDefinition definition, const DataShape& data, const BuildTarget& target);

  void initialize(std::uint64_t seed) { store_.upload(store_.initial_values(seed), stream_); }
  ParameterStore& parameters() { return store_; }
  const Sequential& network() const { return *network_; }
  const Loss& loss() const { return *loss_; }
  const ModelDefinition& definition() const { return definition_; }
  ModelDescription describe() const { return definition_.description; }
  const DataShape& data() const { return data_; }
  const std::vector<LstmKernelInUse>& lstm_kernels() const { return lstm_kernels_; }

  // Runs the network. The pass's y has the outputs: fp32, a row a target.
  LayerPass forward(const Batch& batch, const Context& context) const;

 private:
  ModelDefinition definition_;
  DataShape data_;
  Stream& stream_;
  ParameterStore store_;
  std::unique_ptr<Sequential> network_;
  std::unique_ptr<Loss> loss_;
  std::vector<LstmKernelInUse> lstm_kernels_;
  std::future<void> loading_;  // of cuBLAS's kernels; a failure there is left for the first product to meet again
};

}  // namespace lockstep
