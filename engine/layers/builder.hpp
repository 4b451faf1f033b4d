#pragma once

#include <future>
#include <optional>

#include "engine/data/source.hpp"
#include "engine/layers/loss.hpp"
#include "engine/layers/sequential.hpp"
#include "kernels/activation/activation.hpp"
#include "kernels/lstm/variants.hpp"
#include "kernels/pool/pool.hpp"
#include "kernels/synthetic/images.hpp"

namespace lockstep {

// The device that a model is built for.
struct BuildTarget {
  Context context;
  Precision precision = Precision::fp32;
  DeviceInfo limits;  // the part of the device that a kernel may plan to fill
  int sequences = 0;  // in a typical micro-batch of this rank, or 0 if that is unknown
};

// The kernel that one call of add_lstm or add_gru got.
struct LstmKernelInUse {
  LstmChoice choice;
  bool is_fastest = true;
  CellKind cell = CellKind::lstm;
};

// Collects a model's layers, first to last. Sizes and names are those of PyTorch's modules.
class ModelBuilder : public Immovable {
 public:
  const DataShape& data() const { return data_; }
  Precision precision() const { return store_.precision(); }

  // The parameter belongs to the next layer given to add(), and starts uniform within plus and minus `bound`.
  Parameter parameter(const std::string& name, const std::vector<Index>& shape, float bound);
  Parameter parameter(ParameterSpec spec);
  void add(std::unique_ptr<Layer> layer);
  // Returns the layers that `build` adds as one layer, to give to add() or to keep inside a layer of one's own.
  std::unique_ptr<Layer> sequential(const std::function<void(ModelBuilder&)>& build);
  void set_loss(std::unique_ptr<Loss> loss);

  // The stock layers. Each is defined in the file of its name, and the GRU beside the LSTM.
  void add_linear(const std::string& name, Index inputs, Index outputs, Activation activation);
  // Both have `directions` times `hidden` outputs. Dropout acts between their layers.
  void add_lstm(const std::string& name, Index inputs, Index hidden, int layers, int directions, float dropout = 0);
  void add_gru(const std::string& name, Index inputs, Index hidden, int layers, int directions, float dropout = 0);
  void add_pool(Pooling pooling);
  // The layers NAME.0, NAME.1 and so on are 3 x 3 convolutions with a ReLU between them. A row is an image, channels
  // last.
  void add_convolutions(const std::string& name, const std::vector<Index>& channels, ImageSize size, bool only_cudnn);

  std::vector<NamedParameter> declared_parameters() const { return store_.named(); }

 private:
  friend class Model;

  // A Sequential that is being built.
  struct Level {
    std::vector<Sequential::Entry> entries;
    Sequential::Entry next;
    int directions = 1;  // of the last layer, if it is recurrent
  };

  ModelBuilder(ParameterStore& store, const DataShape& data, const BuildTarget& target)
      : store_(store), data_(data), target_(target) {}
  std::unique_ptr<Sequential> collect(const std::function<void(ModelBuilder&)>& build);
  void add_recurrent(const std::string& name, LstmShape shape, int layers, float dropout);

  ParameterStore& store_;
  const DataShape& data_;
  const BuildTarget& target_;
  Level level_;
  std::uint64_t seed_ = 0;
  std::optional<LstmVariant> wanted_lstm_kernel_;
  std::vector<LstmKernelInUse> lstm_kernels_;
  std::future<void> loading_;
  std::unique_ptr<Loss> loss_ = std::make_unique<StandardLoss>(data_);
};

}  // namespace lockstep
