// The model behind the public ModelBuilder. It does for each layer what the models in models/ do by hand: it marks the
// layer's spans for the account, and tells the reducer when its gradients are queued.
#pragma once

#include <optional>

#include "api/lockstep.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep {

class LayerList final : public Model, private ModelBuilder {
 public:
  LayerList(const TrainerProgram& program, const DataShape& data, Platform& platform);

  ParameterStore& parameters() override { return store_; }
  std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) override;
  void backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                const GradientReady& ready) override;
  std::map<std::string, std::string> describe() const override { return description_; }

  const std::optional<LstmChoice>& lstm_kernel() const { return lstm_kernel_; }

 private:
  struct Pass;
  struct Entry {
    std::unique_ptr<Layer> layer;
    int number = 0;  // in the store. A layer without parameters is counted with the one before it
    bool has_parameters = false;
  };

  const DataShape& data() const override { return data_; }
  Precision precision() const override { return store_.precision(); }
  Parameter parameter(const std::string& name, const std::vector<Index>& shape, float bound) override;
  void add(std::unique_ptr<Layer> layer) override;
  void add_linear(const std::string& name, Index inputs, Index outputs, Activation activation) override;
  void add_lstm(const std::string& name, Index inputs, Index hidden, int layers, int directions) override;
  void add_pool(Pooling pooling) override;

  void append(std::unique_ptr<Layer> layer, std::optional<int> number);
  void check_parameters() const;

  DataShape data_;
  Platform& platform_;
  std::map<std::string, std::string> description_;
  ParameterStore store_;
  std::vector<Entry> entries_;
  std::optional<int> open_layer_;  // whose parameters are being declared
  std::optional<LstmChoice> lstm_kernel_;
  int last_directions_ = 1;  // of the latest LSTM, if nothing has mixed its columns since
};

}  // namespace lockstep
