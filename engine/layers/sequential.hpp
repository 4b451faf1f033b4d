#pragma once

#include <memory>

#include "engine/layers/layer.hpp"
#include "engine/memory/parameter_store.hpp"

namespace lockstep {

// Layers that run one after another. It is a layer itself, so it can stand inside another. It times each of its layers
// for the account, and reports their gradients one by one, so that the exchange overlaps the layers below.
class Sequential final : public Layer {
 public:
  // The numbers are those of the ParameterStore, which counts only layers that have parameters.
  struct Entry {
    std::unique_ptr<Layer> layer;
    int first = 0;  // the layer and those inside it have the numbers from `first` up to `end`
    int end = 0;
    std::vector<int> own;  // those that no inner Sequential reports
  };

  Sequential(std::vector<Entry> entries, const ParameterStore& store);

  std::size_t size() const { return entries_.size(); }
  // Its y has the type pass.y_type, and must stay in the pass until backward.
  void forward(LayerPass& pass, const Context& context) const override;
  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override;
  bool replayable() const override;
  // The numbers of the layers that come next after one that leaves room for background work.
  std::vector<int> layers_after_room() const;

 private:
  void begin_span(Activity activity, int number, int& open, const Context& context) const;

  std::vector<Entry> entries_;
  const ParameterStore& store_;
};

// Throws a std::logic_error that names the matrix and the layer, whose position is counted from 1.
void require_shape(ConstMatrix matrix, Index rows, Index cols, const char* name, std::size_t position);

}  // namespace lockstep
