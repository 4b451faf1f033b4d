#pragma once

#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"

namespace lockstep {

// PyTorch's nn.Linear, with the parameters NAME.weight and NAME.bias.
class Linear {
 public:
  Linear(ParameterStore& store, const std::string& name, Index inputs, Index outputs);

  int layer() const { return layer_; }
  ParameterId weight() const { return weight_; }
  ParameterId bias() const { return bias_; }
  // The result is fp32.
  Tensor forward(ConstMatrix x, const Context& context) const;
  // Returns dx, if it is wanted.
  Tensor backward(ConstMatrix x, ConstMatrix dy, const Context& context, bool wants_dx = true) const;

 private:
  ParameterStore& store_;
  int layer_;
  ParameterId weight_;
  ParameterId bias_;
};

}  // namespace lockstep
