#include "engine/layers/linear.hpp"

#include <cmath>

#include "kernels/gemm/linear.hpp"

namespace lockstep {

Linear::Linear(ParameterStore& store, const std::string& name, Index inputs, Index outputs)
    : store_(store), layer_(store.begin_layer()) {
  const float bound = 1 / std::sqrt(static_cast<float>(inputs));
  weight_ = store.declare({{name + ".weight"}, {outputs, inputs}, bound});
  bias_ = store.declare({{name + ".bias"}, {outputs}, bound});
}

Tensor Linear::forward(ConstMatrix x, const Context& context) const {
  const ConstMatrix weight = store_.operand(weight_);
  Tensor y = context.tensor(DType::f32, x.rows, weight.rows);
  launch(LinearForward{.x = x, .weight = weight, .bias = store_.master(bias_), .y = y, .precision = store_.precision()},
         context.stream);
  return y;
}

Tensor Linear::backward(ConstMatrix x, ConstMatrix dy, const Context& context, bool wants_dx) const {
  Tensor dx = wants_dx ? context.tensor(x.dtype, x.rows, x.cols) : Tensor();
  launch(LinearBackward{.x = x,
                        .weight = store_.operand(weight_),
                        .dy = dy,
                        .dx = dx,
                        .d_weight = store_.gradient(weight_),
                        .d_bias = store_.gradient(bias_),
                        .accumulate = context.accumulate,
                        .precision = store_.precision()},
         context.stream);
  return dx;
}

}  // namespace lockstep
