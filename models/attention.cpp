#include "models/attention.hpp"

#include <fmt/format.h>

#include "kernels/attention/attention.hpp"
#include "kernels/lstm/cell.hpp"

namespace lockstep {

struct AttentionModel::Pass : ForwardPass {
  LstmLayer::Pass encoder;
  Tensor previous;
  LstmLayer::Pass decoder;
  Tensor features;
  Tensor log_sums;

  Attention attention(const PackedLayout& layout) const {
    return {.layout = layout, .queries = decoder.y, .memory = encoder.y, .features = features, .log_sums = log_sums};
  }
};

AttentionModel::AttentionModel(const AttentionOptions& options, const DataShape& data, Platform& platform)
    : options_(options),
      store_(platform.precision()),
      encoder_(
          make_recurrence("encoder", {data.inputs, options.hidden, 2, platform.precision(), data.longest}, platform)),
      decoder_(make_recurrence("decoder", {data.inputs, 2 * options.hidden, 1, platform.precision(), data.longest},
                               platform)),
      head_(store_, "head", 4 * options.hidden, data.inputs) {
  require(data.task == Task::regress && data.target_per_step && data.outputs == data.inputs,
          "an autoencoder's targets are its inputs");
  store_.allocate(platform.memory(), platform.compute());
}

AttentionModel::Recurrence AttentionModel::make_recurrence(const std::string& name, const LstmShape& shape,
                                                           Platform& platform) {
  const DeviceInfo limits = platform.kernel_limits();
  LstmChoice kernel;
  try {
    kernel = choose_lstm_variant(options_.kernel, shape, limits);
  } catch (const InputError& refusal) {
    if (shape.hidden == options_.hidden) throw;
    throw InputError(fmt::format("the {} has twice --hidden units, and {}", name, refusal.what()));
  }
  return {kernel, choose_lstm_variant(std::nullopt, shape, limits).variant > kernel.variant,
          LstmLayer(store_, name, 0, shape, make_lstm_kernel(kernel.variant, shape, limits, platform.compute()))};
}

std::unique_ptr<ForwardPass> AttentionModel::forward(const Batch& batch, const Context& context) {
  auto pass = std::make_unique<Pass>();
  const ConstMatrix x = batch.inputs;
  context.spans.begin(context.stream, Activity::forward, encoder_.layer.layer());
  pass->encoder = encoder_.layer.forward(batch.layout, x, context);

  // Teacher forcing: the decoder is fed the true step before, not its own last output.
  context.spans.begin(context.stream, Activity::forward, decoder_.layer.layer());
  pass->previous = context.tensor(x.dtype, x.rows, x.cols);
  launch(PreviousHidden{.layout = batch.layout, .y = x, .previous = pass->previous}, context.stream);
  pass->decoder = decoder_.layer.forward(batch.layout, pass->previous, context);

  // Attention has no weights, so its time counts as the head's.
  context.spans.begin(context.stream, Activity::forward, head_.layer());
  pass->features = context.tensor(x.dtype, x.rows, 4 * options_.hidden);
  pass->log_sums = context.tensor(DType::f32, x.rows, 1);
  launch(pass->attention(batch.layout), context.stream);
  pass->outputs = head_.forward(pass->features, context);
  return pass;
}

void AttentionModel::backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs,
                              const Context& context, const GradientReady& ready) {
  auto& pass = static_cast<Pass&>(forward_pass);
  context.spans.begin(context.stream, Activity::backward, head_.layer());
  Tensor d_features = head_.backward(pass.features, d_outputs, context);
  ready(store_.layer_range(head_.layer()));
  const Tensor d_queries = context.tensor(d_outputs.dtype, d_outputs.rows, 2 * options_.hidden);
  const Tensor d_memory = context.tensor(d_outputs.dtype, d_outputs.rows, 2 * options_.hidden);
  launch(AttentionBackward{pass.attention(batch.layout), d_features, d_queries, d_memory}, context.stream);
  d_features = {};
  pass.features = {};

  const auto back_through = [&](const LstmLayer& layer, LstmLayer::Pass saved, ConstMatrix dy) {
    context.spans.begin(context.stream, Activity::backward, layer.layer());
    layer.backward(batch.layout, std::move(saved), dy, false, context);
    ready(store_.layer_range(layer.layer()));
  };
  back_through(decoder_.layer, std::move(pass.decoder), d_queries);
  back_through(encoder_.layer, std::move(pass.encoder), d_memory);
}

std::map<std::string, std::string> AttentionModel::describe() const {
  return {{"model", "attention"}, {"hidden", std::to_string(options_.hidden)}};
}

}  // namespace lockstep
