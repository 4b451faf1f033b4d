// The one kind of layer, of which the built-in models and a user's own are made. There is no autograd: forward leaves
// in a LayerPass whatever backward will need.
#pragma once

#include <vector>

#include "engine/layers/context.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

inline Tensor converted(ConstMatrix from, DType dtype, const Context& context) {
  Tensor to = context.tensor(dtype, from.rows, from.cols);
  launch(Convert{.from = from, .to = to}, context.stream);
  return to;
}

// What a layer keeps from its forward until its backward.
struct LayerPass {
  PackedLayout layout;
  ConstMatrix x;  // in the operand type: a row a token, or after pooling a row a sequence
  Tensor y;       // forward sets it, in the operand type or fp32
  std::vector<Tensor> saved;
  Buffer saved_bytes;
  std::vector<LayerPass> inner;  // the passes of the layers inside this one
  DType y_type = DType::f32;     // a y of the other type costs a conversion
  Tensor dy;                     // owns backward's dy, if the caller has no further use for it

  // Begins the pass of an inner layer. The reference is valid until the next call.
  LayerPass& nest(ConstMatrix input) {
    return inner.emplace_back(LayerPass{.layout = layout, .x = input, .y_type = x.dtype});
  }
  // Returns the values of `gradient` in a tensor that backward may overwrite. It copies them only if it must.
  Tensor writable(ConstMatrix gradient, const Context& context) {
    return dy.view().data == gradient.data ? std::move(dy) : converted(gradient, gradient.dtype, context);
  }
};

// Both functions only queue work on context.stream.
class Layer : public Immovable {
 public:
  virtual void forward(LayerPass& pass, const Context& context) const = 0;
  // Writes the gradient of each parameter, or adds to it if context.accumulate. dy is in the operand type. Returns dx,
  // which may be an empty tensor unless it is wanted.
  virtual Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const = 0;
  // Whether its work can be recorded as a graph and replayed for any batch with the same lengths. The launches must
  // then depend on nothing else: not on context.step, on the host's copy of the ids, or on state that the host changes.
  virtual bool replayable() const { return false; }
  // Whether its forward starts a job of context.background.
  virtual bool leaves_room() const { return false; }
};

}  // namespace lockstep
