// All of a model's weights in one flat buffer, and all its gradients in another. Layers declare theirs in forward order
// and the store lays them out in reverse, which is the order that backward ends them in. Then a bucket is a slice, and
// the optimizer is one launch.
#pragma once

#include <string>
#include <vector>

#include "comm/exchange/buckets.hpp"
#include "engine/memory/tensor.hpp"

namespace lockstep {

// One matrix as the kernels see it. It may stack several of PyTorch's tensors, such as an LSTM's two directions.
struct ParameterSpec {
  std::vector<std::string> names;
  std::vector<Index> shape;  // of each named tensor, as in PyTorch. Kernels see the first size as the rows
  float initial_bound = 0;   // weights start uniform within plus and minus this
};

class ParameterStore;

// A trained matrix. Its views exist once the model is built. A stack of biases is one row.
class Parameter {
 public:
  Parameter(const ParameterStore& store, std::size_t index) : store_(&store), index_(index) {}

  ConstMatrix operand() const;  // in the type that matrix products take
  ConstMatrix master() const;   // fp32
  Matrix gradient() const;      // fp32

 private:
  const ParameterStore* store_;
  std::size_t index_;
};

class ParameterStore : public Immovable {
 public:
  explicit ParameterStore(Precision precision) : precision_(precision) {}

  // Parameters declared after this, and before the next, come ready together. Returns the layer's number.
  int begin_layer() { return layers_++; }
  Parameter declare(ParameterSpec spec);
  // Ends the declarations. The weights are undefined until upload().
  void allocate(CachingAllocator& allocator, Stream& stream);

  Precision precision() const { return precision_; }
  int layer_count() const { return layers_; }

  // The flat rows. The few elements of padding between parameters stay zero.
  Matrix weights() const { return weights_; }
  Matrix rounded_weights() const { return rounded_; }
  Matrix gradients() const { return gradients_; }

  // While it is sharded, a rank has the other ranks' parts of each matrix only as operands.
  void set_sharded(bool sharded) { sharded_ = sharded; }

  ParameterRange layer_range(int layer) const { return layer_ranges_.at(layer_ranges_.size() - 1 - layer); }
  const std::vector<ParameterRange>& layers_in_backward_order() const { return layer_ranges_; }
  std::vector<NamedParameter> named() const;
  Index count() const;

  std::vector<float> initial_values(std::uint64_t seed) const;
  void upload(std::span<const float> flat, Stream& stream);

 private:
  friend class Parameter;

  struct Entry {
    ParameterSpec spec;
    int layer = 0;
    Index offset = 0;

    Index tensor_size() const { return elements_of(spec.shape); }
    Index size() const { return tensor_size() * std::ssize(spec.names); }
  };

  Matrix slice(const Tensor& flat, std::size_t index) const;

  Precision precision_;
  int layers_ = 0;
  bool sharded_ = false;
  std::vector<Entry> entries_;
  std::vector<ParameterRange> layer_ranges_;
  Tensor weights_;
  Tensor rounded_;
  Tensor gradients_;
};

}  // namespace lockstep
