#include "kernels/gemm/linear.hpp"

#include <cmath>

#include "engine/layers/background.hpp"
#include "engine/layers/builder.hpp"

namespace lockstep {
namespace {

// Starting a job in the background costs a few microseconds. A product in fp32 or with unaligned rows could outlast
// the recurrence.
bool is_worth_deferring(const LinearBackward& op, const Context& context) {
  const Index alignment = 16 / size_of(op.x.dtype);
  constexpr Index kFewestProducts = Index{1} << 29;
  return context.background != nullptr && context.background->takes_gradients && op.precision != Precision::fp32 &&
         op.weight.rows % alignment == 0 && op.weight.cols % alignment == 0 &&
         op.x.rows * op.weight.size() >= kFewestProducts;
}

// PyTorch's nn.Linear, and the activation that follows it.
class Linear final : public Layer {
 public:
  Linear(Parameter weight, Parameter bias, Activation activation, Precision precision)
      : weight_(weight), bias_(bias), activation_(activation), precision_(precision) {}

  void forward(LayerPass& pass, const Context& context) const override {
    Tensor sums = context.tensor(DType::f32, pass.x.rows, weight_.operand().rows);
    const Matrix z = sums;
    launch(
        LinearForward{
            .x = pass.x, .weight = weight_.operand(), .bias = bias_.master(), .y = z, .precision = precision_},
        context.stream);
    // One kernel applies the activation and rounds to the type that the next layer takes.
    pass.y = pass.y_type == z.dtype ? std::move(sums) : context.tensor(pass.y_type, z.rows, z.cols);
    if (activation_ != Activation::none || pass.y_type != z.dtype)
      launch(Activate{activation_, z, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    Tensor dz;
    if (activation_ != Activation::none) {
      dy = dz = pass.writable(dy, context);
      launch(ActivateBackward{activation_, pass.y, dz, dz}, context.stream);
    }
    pass.y = {};  // so that dx can have its memory
    Tensor dx = wants_dx ? context.tensor(pass.x.dtype, pass.x.rows, pass.x.cols) : Tensor();
    LinearBackward op{.x = pass.x,
                      .weight = weight_.operand(),
                      .dy = dy,
                      .dx = dx,
                      .d_weight = weight_.gradient(),
                      .d_bias = bias_.gradient(),
                      .accumulate = context.accumulate,
                      .precision = precision_};
    if (!wants_dx || !is_worth_deferring(op, context)) {
      launch(op, context.stream);
      return dx;
    }
    launch(Gemm{.a = dy, .b = op.weight, .c = std::exchange(op.dx, {}), .precision = precision_}, context.stream);
    context.background->hold([op](Stream& stream) { launch(op, stream); });
    pass.saved.push_back(std::move(dz));
    return dx;
  }

  bool replayable() const override { return true; }

 private:
  Parameter weight_;
  Parameter bias_;
  Activation activation_;
  Precision precision_;
};

}  // namespace

void ModelBuilder::add_linear(const std::string& name, Index inputs, Index outputs, Activation activation) {
  require(level_.next.own.empty(), "add() follows the parameters of its layer, with no other layer between");
  const float bound = 1 / std::sqrt(static_cast<float>(inputs));
  const Parameter weight = parameter(name + ".weight", {outputs, inputs}, bound);
  const Parameter bias = parameter(name + ".bias", {outputs}, bound);
  add(std::make_unique<Linear>(weight, bias, activation, precision()));
}

}  // namespace lockstep
