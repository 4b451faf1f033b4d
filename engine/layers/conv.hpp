#pragma once

#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"
#include "kernels/conv/conv.hpp"

namespace lockstep {

// PyTorch's nn.Conv2d(inputs, outputs, 3, padding=1), with the parameters NAME.weight and NAME.bias, and the ReLU that
// follows it if the shape has one. Its matrices have a row a pixel, for any number of images.
class Conv {
 public:
  Conv(ParameterStore& store, const std::string& name, const ConvShape& shape, Convolver& convolver);

  int layer() const { return layer_; }
  // Without a ReLU the result is fp32.
  Tensor forward(ConstMatrix x, const Context& context) const;
  // Turns dy into the gradient before the ReLU, in place, and gives the bias its gradient on the way.
  void backward_relu(ConstMatrix y, Matrix dy, const Context& context) const;
  // From the gradient before the ReLU. Returns dx, if it is wanted.
  Tensor backward(ConstMatrix x, ConstMatrix dz, const Context& context, bool wants_dx) const;

 private:
  ConvShape shape_for(ConstMatrix x) const;

  ParameterStore& store_;
  Convolver& convolver_;
  ConvShape shape_;
  int layer_;
  ParameterId weight_;
  ParameterId bias_;
};

}  // namespace lockstep
