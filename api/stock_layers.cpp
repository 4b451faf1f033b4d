#include "api/stock_layers.hpp"

namespace lockstep {
namespace {

class StockLinear final : public Layer {
 public:
  StockLinear(const Linear& linear, Activation activation) : linear_(linear), activation_(activation) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = linear_.forward(pass.x, context);
    if (activation_ != Activation::none) launch(Activate{activation_, pass.y, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    if (activation_ == Activation::none) return linear_.backward(pass.x, dy, context, wants_dx);
    const Tensor d_sums = context.tensor(dy.dtype, dy.rows, dy.cols);
    launch(ActivateBackward{activation_, pass.y, dy, d_sums}, context.stream);
    return linear_.backward(pass.x, d_sums, context, wants_dx);
  }

 private:
  Linear linear_;
  Activation activation_;
};

class StockLstm final : public Layer {
 public:
  StockLstm(LstmLayer lstm, Index inputs) : lstm_(std::move(lstm)), inputs_(inputs) {}

  void forward(LayerPass& pass, const Context& context) const override {
    require(pass.x.rows == pass.layout.host.tokens && pass.x.cols == inputs_,
            "an LSTM takes a row a token, as wide as its inputs");
    LstmLayer::Pass done = lstm_.forward(pass.layout, pass.x, context);
    pass.y = std::move(done.y);
    pass.saved_bytes = std::move(done.saved);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    return lstm_.backward(pass.layout, {pass.x, std::move(pass.y), std::move(pass.saved_bytes)}, dy, wants_dx, context);
  }

 private:
  LstmLayer lstm_;
  Index inputs_;
};

class StockPool final : public Layer {
 public:
  StockPool(Pooling pooling, int directions) : pooling_(pooling), directions_(directions) {}

  void forward(LayerPass& pass, const Context& context) const override {
    pass.y = context.tensor(pass.x.dtype, pass.layout.host.sequences, pass.x.cols);
    launch(Pool{pooling_, pass.layout, pass.x.cols / directions_, pass.x, pass.y}, context.stream);
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    if (!wants_dx) return {};
    Tensor dx = context.tensor(dy.dtype, pass.x.rows, pass.x.cols);
    launch(PoolBackward{pooling_, pass.layout, pass.x.cols / directions_, dy, dx}, context.stream);
    return dx;
  }

 private:
  Pooling pooling_;
  int directions_;
};

}  // namespace

std::unique_ptr<Layer> as_layer(const Linear& linear, Activation activation) {
  return std::make_unique<StockLinear>(linear, activation);
}

std::unique_ptr<Layer> as_layer(LstmLayer lstm, Index inputs) {
  return std::make_unique<StockLstm>(std::move(lstm), inputs);
}

std::unique_ptr<Layer> as_layer(Pooling pooling, int directions) {
  return std::make_unique<StockPool>(pooling, directions);
}

}  // namespace lockstep
