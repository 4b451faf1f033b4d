#include "models/mlp.hpp"

#include "models/widths.hpp"

namespace lockstep {

MlpOptions MlpOptions::from(const std::map<std::string, std::string>& description) {
  const auto entry = [&](const char* key) { return description.contains(key) ? description.at(key) : ""; };
  for (const Activation activation : kActivations) {
    if (entry("activation") == name_of(activation))
      return {parse_widths("the model's widths", entry("widths")), activation};
  }
  throw InputError("the model's activation is \"" + entry("activation") + "\", which this Lockstep does not have");
}

struct MlpModel::Pass : ForwardPass {
  std::vector<Tensor> hidden;  // the input of each layer but the first
};

MlpModel::MlpModel(MlpOptions options, Platform& platform)
    : options_(std::move(options)), store_(platform.precision()) {
  const std::vector<Index>& widths = options_.widths;
  require(widths.size() >= 2, "an MLP has a layer");
  for (std::size_t depth = 0; depth + 1 < widths.size(); ++depth) {
    layers_.emplace_back(store_, "layers." + std::to_string(depth), widths[depth], widths[depth + 1]);
  }
  store_.allocate(platform.memory(), platform.compute());
}

std::unique_ptr<ForwardPass> MlpModel::forward(const Batch& batch, const Context& context) {
  require(batch.inputs.rows == batch.targets.rows, "an MLP's sample is one row");
  auto pass = std::make_unique<Pass>();
  ConstMatrix x = batch.inputs;
  for (const Linear& layer : layers_) {
    context.spans.begin(context.stream, Activity::forward, layer.layer());
    pass->outputs = layer.forward(x, context);
    if (&layer != &layers_.back()) x = pass->hidden.emplace_back(activated(std::move(pass->outputs), context));
  }
  return pass;
}

void MlpModel::backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                        const GradientReady& ready) {
  const auto& pass = static_cast<Pass&>(forward_pass);
  Tensor dx;
  ConstMatrix dy = d_outputs;
  for (Index depth = std::ssize(layers_) - 1; depth >= 0; --depth) {
    const Linear& layer = layers_[depth];
    const ConstMatrix x = depth > 0 ? pass.hidden[depth - 1].view() : batch.inputs;
    context.spans.begin(context.stream, Activity::backward, layer.layer());
    dy = dx = layer.backward(x, dy, context, depth > 0);
    ready(store_.layer_range(layer.layer()));
    if (depth > 0 && options_.activation != Activation::none) {
      launch(ActivateBackward{options_.activation, x, dx, dx}, context.stream);
    }
  }
}

std::map<std::string, std::string> MlpModel::describe() const {
  return {{"model", "mlp"}, {"widths", format_widths(options_.widths)}, {"activation", name_of(options_.activation)}};
}

// Also rounds the fp32 sums to what the next product takes.
Tensor MlpModel::activated(Tensor sums, const Context& context) const {
  const Matrix x = sums;
  const DType operand = operand_type(store_.precision());
  Tensor y = operand == x.dtype ? std::move(sums) : context.tensor(operand, x.rows, x.cols);
  if (options_.activation != Activation::none || operand != x.dtype) {
    launch(Activate{options_.activation, x, y}, context.stream);
  }
  return y;
}

}  // namespace lockstep
