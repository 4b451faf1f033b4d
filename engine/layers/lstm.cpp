#include <fmt/format.h>

#include <cmath>

#include "engine/layers/background.hpp"
#include "engine/layers/builder.hpp"
#include "kernels/dropout/dropout.hpp"
#include "kernels/gemm/gemm.hpp"

namespace lockstep {
namespace {

// One layer of PyTorch's nn.LSTM or nn.GRU, in one direction or both.
class LstmLayer final : public Layer {
 public:
  LstmLayer(const LstmShape& shape, const LstmTensors<Parameter>& weights, std::unique_ptr<LstmKernel> kernel)
      : shape_(shape), weights_(weights), kernel_(std::move(kernel)) {}

  void forward(LayerPass& pass, const Context& context) const override {
    require(pass.x.rows == pass.layout.host.tokens && pass.x.cols == shape_.inputs,
            "an LSTM takes a row a token, as wide as its inputs");
    const LstmWorkspace needed = kernel_->workspace(pass.layout);
    pass.y = context.tensor(pass.x.dtype, pass.x.rows, shape_.outputs());
    pass.saved_bytes = context.buffer(needed.saved);
    const Buffer scratch = context.buffer(needed.forward_scratch);
    kernel_->forward(arguments(pass, scratch, background_beside(LstmPass::forward, pass, context)));
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    Buffer scratch = context.buffer(kernel_->workspace(pass.layout).backward_scratch);
    Tensor dx = wants_dx ? context.tensor(dy.dtype, dy.rows, shape_.inputs) : Tensor();
    BackgroundWork* const background = background_beside(LstmPass::backward, pass, context);
    // In 16 bits, W_hh's gradient takes a quarter of the GPU about as long as the recurrence below takes the rest.
    const bool defers = background != nullptr && background->takes_gradients && wants_dx && size_of(dy.dtype) == 2;
    const LstmBackward op{.pass = arguments(pass, scratch, background),
                          .dy = dy,
                          .dx = dx,
                          .gradients = {weights_.input.gradient(), weights_.recurrent.gradient(),
                                        weights_.input_bias.gradient(), weights_.recurrent_bias.gradient()},
                          .accumulate = context.accumulate,
                          .defers = defers};
    kernel_->backward(op);
    if (defers) {
      background->hold([this, op](Stream& stream) { kernel_->finish_backward(op, stream); });
      background->keep(std::make_shared<Buffer>(std::move(scratch)));
    }
    return dx;
  }

  bool leaves_room() const override { return kernel_->leaves_room(LstmPass::forward, shape_.sequences); }
  bool replayable() const override { return true; }

 private:
  BackgroundWork* background_beside(LstmPass direction, const LayerPass& pass, const Context& context) const {
    const bool has_room = context.background != nullptr && kernel_->leaves_room(direction, pass.layout.host.sequences);
    return has_room ? context.background : nullptr;
  }

  LstmForward arguments(const LayerPass& pass, const Buffer& scratch, BackgroundWork* background) const {
    AroundRecurrence around;
    if (background != nullptr)
      around = {[=] { background->before_recurrence(); }, [=] { background->after_recurrence(); }};
    return {.layout = pass.layout,
            .weights = {weights_.input.operand(), weights_.recurrent.operand(), weights_.input_bias.master(),
                        weights_.recurrent_bias.master()},
            .x = pass.x,
            .y = pass.y,
            .saved = pass.saved_bytes.bytes(),
            .scratch = scratch.bytes(),
            .around = std::move(around)};
  }

  LstmShape shape_;
  LstmTensors<Parameter> weights_;
  std::unique_ptr<LstmKernel> kernel_;
};

// The mask is a function of the step and the sample, so backward draws it again and nothing is stored.
class DropoutLayer final : public Layer {
 public:
  DropoutLayer(float rate, std::uint64_t seed, int number) : rate_(rate), seed_(seed), number_(number) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = context.tensor(pass.x.dtype, pass.x.rows, pass.x.cols);
    if (!context.training) return launch(Convert{.from = pass.x, .to = pass.y}, context.stream);
    launch(dropout(pass, pass.x, pass.y, context), context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool /*wants_dx*/, const Context& context) const override {
    Tensor dx = pass.writable(dy, context);
    if (context.training) launch(dropout(pass, dx, dx, context), context.stream);
    return dx;
  }

  bool replayable() const override { return true; }

 private:
  Dropout dropout(const LayerPass& pass, ConstMatrix from, Matrix to, const Context& context) const {
    const RandomKey key(seed_, RandomUse::dropout);
    if (context.device_step != nullptr) return {pass.layout, key, rate_, from, to, context.device_step, number_};
    return {pass.layout, key.child(context.step).child(number_), rate_, from, to};
  }

  float rate_;
  std::uint64_t seed_;
  int number_;
};

}  // namespace

void ModelBuilder::add_lstm(const std::string& name, Index inputs, Index hidden, int layers, int directions,
                            float dropout) {
  add_recurrent(name, {.inputs = inputs, .hidden = hidden, .directions = directions}, layers, dropout);
}

void ModelBuilder::add_gru(const std::string& name, Index inputs, Index hidden, int layers, int directions,
                           float dropout) {
  add_recurrent(name, {.inputs = inputs, .hidden = hidden, .directions = directions, .cell = CellKind::gru}, layers,
                dropout);
}

void ModelBuilder::add_recurrent(const std::string& name, LstmShape shape, int layers, float dropout) {
  const Index hidden = shape.hidden;
  const int directions = shape.directions;
  require(level_.next.own.empty(), "add() follows the parameters of its layer, with no other layer between");
  require(shape.inputs > 0 && hidden > 0 && layers > 0, "an LSTM's sizes are positive");
  require(directions == 1 || directions == 2, "an LSTM has one direction or two");
  require(dropout >= 0 && dropout < 1, "a dropout rate is at least 0 and below 1");
  shape.precision = precision();
  shape.longest = data_.longest;
  shape.mean_over_longest = data_.mean_over_longest;
  shape.starts_from_zero = true;
  if (target_.sequences > 0) shape.sequences = target_.sequences;
  const LstmChoice choice = choose_lstm_variant(wanted_lstm_kernel_, shape, target_.limits);
  lstm_kernels_.push_back(
      {choice, choose_lstm_variant(std::nullopt, shape, target_.limits).variant == choice.variant, shape.cell});

  Stream& stream = target_.context.stream;
  if constexpr (kCudaBuilt) {
    if (stream.device().kind == DeviceKind::cuda && !loading_.valid())
      loading_ = start_loading_products(shape.precision, as_cuda(stream));
  }

  for (int depth = 0; depth < layers; ++depth) {
    if (depth > 0 && dropout > 0) add(std::make_unique<DropoutLayer>(dropout, seed_, store_.layer_count()));
    // The names are like NAME.weight_ih_l0 and NAME.bias_hh_l0_reverse.
    const auto declare = [&](const char* tensor, std::vector<Index> sizes) {
      std::vector<std::string> names{fmt::format("{}.{}_l{}", name, tensor, depth)};
      if (directions == 2) names.push_back(names.front() + "_reverse");
      return parameter({std::move(names), std::move(sizes), 1 / std::sqrt(static_cast<float>(hidden))});
    };
    const Index rows = gates_of(shape.cell) * hidden;
    const LstmTensors<Parameter> weights{.input = declare("weight_ih", {rows, shape.inputs}),
                                         .recurrent = declare("weight_hh", {rows, hidden}),
                                         .input_bias = declare("bias_ih", {rows}),
                                         .recurrent_bias = declare("bias_hh", {rows})};
    add(std::make_unique<LstmLayer>(shape, weights, make_lstm_kernel(choice.variant, shape, target_.limits, stream)));
    shape.inputs = shape.outputs();
  }
  level_.directions = directions;
}

}  // namespace lockstep
