#include "engine/layers/conv.hpp"

#include <cmath>

namespace lockstep {

Conv::Conv(ParameterStore& store, const std::string& name, const ConvShape& shape, Convolver& convolver)
    : store_(store), convolver_(convolver), shape_(shape), layer_(store.begin_layer()) {
  const float bound = 1 / std::sqrt(static_cast<float>(kTaps * shape.inputs));
  weight_ = store.declare({{name + ".weight"}, {shape.outputs, shape.inputs, kWindowSide, kWindowSide}, bound});
  bias_ = store.declare({{name + ".bias"}, {shape.outputs}, bound});
}

Tensor Conv::forward(ConstMatrix x, const Context& context) const {
  const ConvShape shape = shape_for(x);
  Tensor y = context.tensor(shape.relu ? x.dtype : DType::f32, x.rows, shape.outputs);
  const Buffer scratch = context.buffer(convolver_.scratch_bytes(shape));
  convolver_.forward({shape, x, store_.operand(weight_), store_.operand(bias_), y, scratch.bytes()});
  return y;
}

void Conv::backward_relu(ConstMatrix y, Matrix dy, const Context& context) const {
  launch(BiasReluBackward{y, dy, dy, store_.gradient(bias_), context.accumulate}, context.stream);
}

Tensor Conv::backward(ConstMatrix x, ConstMatrix dz, const Context& context, bool wants_dx) const {
  const ConvShape shape = shape_for(x);
  if (!shape.relu) {
    launch(BiasReluBackward{.dy = dz, .d_bias = store_.gradient(bias_), .accumulate = context.accumulate},
           context.stream);
  }
  Tensor dx = wants_dx ? context.tensor(x.dtype, x.rows, x.cols) : Tensor();
  const Buffer scratch = context.buffer(convolver_.scratch_bytes(shape));
  convolver_.backward(
      {shape, x, store_.operand(weight_), dz, dx, store_.gradient(weight_), context.accumulate, scratch.bytes()});
  return dx;
}

ConvShape Conv::shape_for(ConstMatrix x) const {
  ConvShape shape = shape_;
  shape.images = static_cast<int>(x.rows / shape.height / shape.width);
  return shape;
}

}  // namespace lockstep
