#include <cmath>

#include "labs/harness/gpu_product.hpp"
#include "labs/training/parts.hpp"

namespace lockstep::lab {
namespace {

// The same bound as the engine's layer has, so that both start with the same weights.
Parameter square_layers_parameter(ModelBuilder& model, const std::string& name, const std::vector<Index>& shape) {
  return model.parameter(name, shape, 1 / std::sqrt(static_cast<float>(shape.front())));
}

class LayerWithOwnBackward final : public Layer {
 public:
  LayerWithOwnBackward(ModelBuilder& model, const std::string& name, Index width, entry::Backward own)
      : weight_(square_layers_parameter(model, name + ".weight", {width, width})),
        bias_(square_layers_parameter(model, name + ".bias", {width})),
        own_(own) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = context.tensor(DType::f32, pass.x.rows, pass.x.cols);
    launch(LinearForward{.x = pass.x, .weight = weight_.operand(), .bias = bias_.master(), .y = pass.y},
           context.stream);
    launch(Activate{Activation::tanh, pass.y, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    Tensor dx = wants_dx ? context.tensor(DType::f32, pass.x.rows, pass.x.cols) : Tensor();
    const LinearBackward op{.x = pass.x,
                            .weight = weight_.operand(),
                            .dy = dy,
                            .dx = dx,
                            .d_weight = weight_.gradient(),
                            .d_bias = bias_.gradient(),
                            .accumulate = context.accumulate};
    context.stream.call([own = own_, op, y = pass.y.view()] { own(op, y); });
    return dx;
  }

 private:
  Parameter weight_;
  Parameter bias_;
  entry::Backward own_;
};

using Multiply = std::function<void(ConstMatrix a, ConstMatrix b, Matrix c, Stream&)>;

// y = tanh(x weight). Only the forward product is the given one, as backward's have a transposed operand.
class LayerWithOwnProduct final : public Layer {
 public:
  LayerWithOwnProduct(ModelBuilder& model, const std::string& name, Index width, Multiply multiply)
      : weight_(square_layers_parameter(model, name + ".weight", {width, width})), multiply_(std::move(multiply)) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = context.tensor(DType::f32, pass.x.rows, pass.x.cols);
    multiply_(pass.x, weight_.operand(), pass.y, context.stream);
    launch(Activate{Activation::tanh, pass.y, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    const Tensor dz = context.tensor(DType::f32, dy.rows, dy.cols);
    launch(ActivateBackward{Activation::tanh, pass.y, dy, dz}, context.stream);
    launch(Gemm{.a = pass.x, .transpose_a = true, .b = dz, .c = weight_.gradient(), .accumulate = context.accumulate},
           context.stream);
    if (!wants_dx) return {};
    Tensor dx = context.tensor(DType::f32, pass.x.rows, pass.x.cols);
    launch(Gemm{.a = dz, .b = weight_.operand(), .transpose_b = true, .c = dx}, context.stream);
    return dx;
  }

 private:
  Parameter weight_;
  Multiply multiply_;
};

void use_product(const Multiply& multiply, TrainingParts& parts) {
  parts.add_hidden_layer = [multiply](ModelBuilder& model, const std::string& name, Index width) {
    model.add(std::make_unique<LayerWithOwnProduct>(model, name, width, multiply));
  };
}

}  // namespace

void use_backward(const Solution& solution, TrainingParts& parts) {
  parts.add_hidden_layer = [&solution](ModelBuilder& model, const std::string& name, Index width) {
    model.add(std::make_unique<LayerWithOwnBackward>(model, name, width, solution.entry<entry::Backward>()));
  };
}

void use_kernel(const Solution& solution, TrainingParts& parts) {
  use_product(std::bind_front(launch_stage, solution.entry<entry::Kernel>(), kLastKernelStage), parts);
}

void use_library_kernel(const Solution& /*solution*/, TrainingParts& parts) {
  use_product(
      [](ConstMatrix a, ConstMatrix b, Matrix c, Stream& stream) { launch(Gemm{.a = a, .b = b, .c = c}, stream); },
      parts);
}

}  // namespace lockstep::lab
