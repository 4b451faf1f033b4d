#include "engine/layers/lstm.hpp"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {

LstmLayer::LstmLayer(ParameterStore& store, const std::string& name, int depth, const LstmShape& shape,
                     std::unique_ptr<LstmKernel> kernel)
    : store_(store), layer_(store.begin_layer()), shape_(shape), kernel_(std::move(kernel)) {
  const auto declare = [&](const char* tensor, std::vector<Index> dimensions) {
    std::vector<std::string> names{fmt::format("{}.{}_l{}", name, tensor, depth)};
    if (shape.directions == 2) names.push_back(names.front() + "_reverse");
    return store.declare({std::move(names), std::move(dimensions), 1 / std::sqrt(static_cast<float>(shape.hidden))});
  };
  const Index rows = kGates * shape.hidden;
  ids_ = {.input = declare("weight_ih", {rows, shape.inputs}),
          .recurrent = declare("weight_hh", {rows, shape.hidden}),
          .input_bias = declare("bias_ih", {rows}),
          .recurrent_bias = declare("bias_hh", {rows})};
}

LstmLayer::Pass LstmLayer::forward(const PackedLayout& layout, ConstMatrix x, const Context& context) const {
  const LstmWorkspace needed = kernel_->workspace(layout);
  Pass pass{.x = x, .y = context.tensor(x.dtype, x.rows, shape_.outputs()), .saved = context.buffer(needed.saved)};
  kernel_->forward(arguments(layout, pass, context.buffer(needed.forward_scratch)));
  return pass;
}

Tensor LstmLayer::backward(const PackedLayout& layout, Pass pass, ConstMatrix dy, bool wants_dx,
                           const Context& context) const {
  const Buffer scratch = context.buffer(kernel_->workspace(layout).backward_scratch);
  Tensor dx = wants_dx ? context.tensor(dy.dtype, dy.rows, shape_.inputs) : Tensor();
  kernel_->backward({.pass = arguments(layout, pass, scratch),
                     .dy = dy,
                     .dx = dx,
                     .gradients = {store_.gradient(ids_.input), store_.gradient(ids_.recurrent),
                                   store_.gradient(ids_.input_bias), store_.gradient(ids_.recurrent_bias)},
                     .accumulate = context.accumulate});
  return dx;
}

LstmForward LstmLayer::arguments(const PackedLayout& layout, const Pass& pass, const Buffer& scratch) const {
  return {.layout = layout,
          .weights = {store_.operand(ids_.input), store_.operand(ids_.recurrent), store_.master(ids_.input_bias),
                      store_.master(ids_.recurrent_bias)},
          .x = pass.x,
          .y = pass.y,
          .saved = pass.saved.bytes(),
          .scratch = scratch.bytes()};
}

}  // namespace lockstep
