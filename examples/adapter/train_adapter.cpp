// A trainer with a layer of its own, for the CPU and the GPU, on any number of ranks.
#include <cmath>
#include <lockstep.hpp>

namespace {

using namespace lockstep;

// A residual bottleneck: y = x + tanh(x down^T) up^T.
class Adapter : public Layer {
 public:
  Adapter(ModelBuilder& model, const std::string& name, Index width, Index narrow)
      : down_(model.parameter(name + ".down.weight", {narrow, width}, 1 / std::sqrt(static_cast<float>(width)))),
        up_(model.parameter(name + ".up.weight", {width, narrow}, 1 / std::sqrt(static_cast<float>(narrow)))),
        precision_(model.precision()) {}

  void forward(LayerPass& pass, const Context& context) const override {
    const ConstMatrix x = pass.x;
    const Matrix h = pass.saved.emplace_back(context.tensor(x.dtype, x.rows, down_.operand().rows));
    multiply({.a = x, .b = down_.operand(), .transpose_b = true, .c = h}, context);
    launch(Activate{Activation::tanh, h, h}, context.stream);

    pass.y = copy_of(x, context);
    multiply({.a = h, .b = up_.operand(), .transpose_b = true, .c = pass.y, .accumulate = true}, context);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool /*wants_dx*/, const Context& context) const override {
    const ConstMatrix h = pass.saved[0];
    const Tensor dh = context.tensor(h.dtype, h.rows, h.cols);
    multiply({.a = dy, .b = up_.operand(), .c = dh}, context);
    launch(ActivateBackward{Activation::tanh, h, dh, dh}, context.stream);

    const bool add = context.accumulate;
    multiply({.a = dy, .transpose_a = true, .b = h, .c = up_.gradient(), .accumulate = add}, context);
    multiply({.a = dh, .transpose_a = true, .b = pass.x, .c = down_.gradient(), .accumulate = add}, context);

    Tensor dx = copy_of(dy, context);
    multiply({.a = dh, .b = down_.operand(), .c = dx, .accumulate = true}, context);
    return dx;
  }

 private:
  void multiply(Gemm product, const Context& context) const {
    product.precision = precision_;
    launch(product, context.stream);
  }

  static Tensor copy_of(ConstMatrix matrix, const Context& context) {
    Tensor copy = context.tensor(matrix.dtype, matrix.rows, matrix.cols);
    launch(Convert{.from = matrix, .to = copy}, context.stream);
    return copy;
  }

  Parameter down_;
  Parameter up_;
  Precision precision_;
};

}  // namespace

int main(int argc, char** argv) {
  Index hidden = 64;
  Index narrow = 16;
  const auto build = [&](ModelBuilder& model) {
    model.add_lstm("lstm", model.data().inputs, hidden, /*layers=*/1, /*directions=*/2);
    model.add(std::make_unique<Adapter>(model, "adapter", 2 * hidden, narrow));
    model.add_pool(Pooling::mean);
    model.add_linear("head", 2 * hidden, model.data().outputs, Activation::none);
  };
  return run_trainer(
      argc, argv,
      {.name = "train_adapter",
       .description = "Trains an LSTM with a residual adapter on sequences that have one target each.",
       .sizes = {{"--hidden", &hidden, "Units a direction"}, {"--narrow", &narrow, "The adapter's units"}},
       .build = build});
}
