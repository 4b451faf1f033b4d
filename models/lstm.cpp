#include "models/lstm.hpp"

#include "kernels/dropout/dropout.hpp"

namespace lockstep {

struct LstmModel::Pass : ForwardPass {
  std::vector<LstmLayer::Pass> layers;
  std::vector<Tensor> dropped;  // inputs after dropout; the layer below still needs its own output whole
  Tensor pooled;
  ConstMatrix head_input;
};

LstmModel::LstmModel(const LstmOptions& options, const DataShape& data, Platform& platform)
    : options_(options), store_(platform.precision()) {
  require(data.target_per_step == (options.pooling == Pooling::none), "the targets go with the pooling");
  const DeviceInfo limits = platform.kernel_limits();
  LstmShape shape{data.inputs, options.hidden, options.directions, platform.precision(), data.longest};
  kernel_ = choose_lstm_variant(options.kernel, shape, limits);
  has_a_faster_kernel_ = choose_lstm_variant(std::nullopt, shape, limits).variant > kernel_.variant;
  for (int depth = 0; depth < options.layers; ++depth) {
    layers_.emplace_back(store_, "lstm", depth, shape,
                         make_lstm_kernel(kernel_.variant, shape, limits, platform.compute()));
    shape.inputs = shape.outputs();
  }
  head_.emplace(store_, "head", shape.outputs(), data.outputs);
  store_.allocate(platform.memory(), platform.compute());
}

std::unique_ptr<ForwardPass> LstmModel::forward(const Batch& batch, const Context& context) {
  auto pass = std::make_unique<Pass>();
  ConstMatrix x = batch.inputs;
  for (int depth = 0; depth < options_.layers; ++depth) {
    context.spans.begin(context.stream, Activity::forward, layers_[depth].layer());
    if (drops_input_of(depth, context)) {
      const Tensor& dropped = pass->dropped.emplace_back(context.tensor(x.dtype, x.rows, x.cols));
      drop(batch, depth, x, dropped, context);
      x = dropped;
    }
    x = pass->layers.emplace_back(layers_[depth].forward(batch.layout, x, context)).y;
  }

  context.spans.begin(context.stream, Activity::forward, head_->layer());
  if (options_.pooling != Pooling::none) {
    pass->pooled = context.tensor(x.dtype, batch.layout.host.sequences, x.cols);
    launch(Pool{options_.pooling, batch.layout, options_.hidden, x, pass->pooled}, context.stream);
    x = pass->pooled;
  }
  pass->head_input = x;
  pass->outputs = head_->forward(x, context);
  return pass;
}

void LstmModel::backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                         const GradientReady& ready) {
  auto& pass = static_cast<Pass&>(forward_pass);
  context.spans.begin(context.stream, Activity::backward, head_->layer());
  Tensor dy = head_->backward(pass.head_input, d_outputs, context);
  ready(store_.layer_range(head_->layer()));
  if (options_.pooling != Pooling::none) {
    const Tensor d_pooled = std::move(dy);
    dy = context.tensor(pass.head_input.dtype, batch.layout.host.tokens, pass.head_input.cols);
    launch(PoolBackward{options_.pooling, batch.layout, options_.hidden, d_pooled, dy}, context.stream);
  }

  for (int depth = options_.layers - 1; depth >= 0; --depth) {
    const LstmLayer& layer = layers_[depth];
    context.spans.begin(context.stream, Activity::backward, layer.layer());
    dy = layer.backward(batch.layout, std::move(pass.layers[depth]), dy, depth > 0, context);
    ready(store_.layer_range(layer.layer()));  // its bucket travels while the layers below run
    if (drops_input_of(depth, context)) drop(batch, depth, dy, dy, context);
  }
}

std::map<std::string, std::string> LstmModel::describe() const {
  return {{"model", "lstm"},
          {"hidden", std::to_string(options_.hidden)},
          {"layers", std::to_string(options_.layers)},
          {"directions", std::to_string(options_.directions)},
          {"pool", name_of(options_.pooling)}};
}

bool LstmModel::drops_input_of(int depth, const Context& context) const {
  return depth > 0 && context.training && options_.dropout > 0;
}

void LstmModel::drop(const Batch& batch, int depth, ConstMatrix from, Matrix to, const Context& context) const {
  const RandomKey key = RandomKey(options_.seed, RandomUse::dropout).child(context.step).child(depth);
  launch(Dropout{batch.layout, key, options_.dropout, from, to}, context.stream);
}

}  // namespace lockstep
