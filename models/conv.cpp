#include "models/conv.hpp"

#include "models/widths.hpp"

namespace lockstep {

struct ConvModel::Pass : ForwardPass {
  std::vector<Tensor> hidden;  // the input of each layer but the first
};

ConvModel::ConvModel(ConvOptions options, Platform& platform)
    : options_(std::move(options)),
      store_(platform.precision()),
      convolver_(make_convolver(platform.compute(), options_.only_cudnn)) {
  const std::vector<Index>& channels = options_.channels;
  require(channels.size() >= 2, "a network has a layer");
  for (std::size_t depth = 0; depth + 1 < channels.size(); ++depth) {
    const ConvShape shape{.height = options_.size.height,
                          .width = options_.size.width,
                          .inputs = static_cast<int>(channels[depth]),
                          .outputs = static_cast<int>(channels[depth + 1]),
                          .precision = platform.precision(),
                          .relu = depth + 2 < channels.size()};
    layers_.emplace_back(store_, "layers." + std::to_string(depth), shape, *convolver_);
  }
  store_.allocate(platform.memory(), platform.compute());
}

std::unique_ptr<ForwardPass> ConvModel::forward(const Batch& batch, const Context& context) {
  auto pass = std::make_unique<Pass>();
  ConstMatrix x = as_pixels(batch.inputs);
  for (const Conv& layer : layers_) {
    context.spans.begin(context.stream, Activity::forward, layer.layer());
    x = pass->hidden.emplace_back(layer.forward(x, context));
  }
  pass->outputs = std::move(pass->hidden.back());
  pass->outputs.reshape(batch.inputs.rows, x.size() / batch.inputs.rows);
  pass->hidden.pop_back();
  return pass;
}

void ConvModel::backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                         const GradientReady& ready) {
  std::vector<Tensor>& hidden = static_cast<Pass&>(forward_pass).hidden;
  Tensor dy;
  for (Index depth = std::ssize(layers_) - 1; depth >= 0; --depth) {
    const Conv& layer = layers_[depth];
    const bool last = &layer == &layers_.back();
    context.spans.begin(context.stream, Activity::backward, layer.layer());
    if (!last) {
      layer.backward_relu(hidden.back(), dy, context);
      hidden.pop_back();  // so that dx can have its memory
    }
    dy = layer.backward(depth > 0 ? ConstMatrix(hidden.back().view()) : as_pixels(batch.inputs),
                        last ? as_pixels(d_outputs) : ConstMatrix(dy.view()), context, depth > 0);
    ready(store_.layer_range(layer.layer()));
  }
}

std::map<std::string, std::string> ConvModel::describe() const {
  return {{"model", "conv"}, {"channels", format_widths(options_.channels)}};
}

ConstMatrix ConvModel::as_pixels(ConstMatrix images) const {
  const Index pixels = options_.size.pixels();
  return images.reshaped(images.rows * pixels, images.cols / pixels);
}

}  // namespace lockstep
