#include "api/layer_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "api/stock_layers.hpp"

namespace lockstep {
namespace {

Tensor converted(ConstMatrix from, DType dtype, const Context& context) {
  Tensor to = context.tensor(dtype, from.rows, from.cols);
  launch(Convert{.from = from, .to = to}, context.stream);
  return to;
}

void require_shape(ConstMatrix matrix, Index rows, Index cols, const char* what, std::size_t position) {
  if (matrix.rows == rows && matrix.cols == cols) return;
  throw std::logic_error(fmt::format("the {} of the model's layer {} is {} x {}, and should be {} x {}", what,
                                     position + 1, matrix.rows, matrix.cols, rows, cols));
}

}  // namespace

struct LayerList::Pass : ForwardPass {
  std::vector<LayerPass> layers;
  std::vector<Tensor> rounded_inputs;
};

LayerList::LayerList(const TrainerProgram& program, const DataShape& data, Platform& platform)
    : data_(data), platform_(platform), description_{{"model", program.name}}, store_(platform.precision()) {
  for (const SizeFlag& size : program.sizes) {
    description_.emplace(size.name.substr(size.name.find_first_not_of('-')), std::to_string(*size.value));
  }
  program.build(*this);
  check_parameters();
  store_.allocate(platform.memory(), platform.compute());
}

std::unique_ptr<ForwardPass> LayerList::forward(const Batch& batch, const Context& context) {
  auto pass = std::make_unique<Pass>();
  const DType operand = operand_type(precision());
  ConstMatrix x = batch.inputs;
  for (const Entry& entry : entries_) {
    context.spans.begin(context.stream, Activity::forward, entry.number);
    if (x.dtype != operand) x = pass->rounded_inputs.emplace_back(converted(x, operand, context));
    LayerPass& layer_pass = pass->layers.emplace_back(LayerPass{.layout = batch.layout, .x = x});
    entry.layer->forward(layer_pass, context);
    x = layer_pass.y;
    require(x.present(), "a layer's forward sets pass.y");
  }
  const PackedIndex& index = batch.layout.host;
  require_shape(x, data_.target_per_step ? index.tokens : index.sequences, data_.outputs, "y", entries_.size() - 1);
  pass->outputs = converted(x, DType::f32, context);  // a copy, as the last layer's backward may read its y
  return pass;
}

void LayerList::backward(const Batch& /*batch*/, ForwardPass& forward_pass, ConstMatrix d_outputs,
                         const Context& context, const GradientReady& ready) {
  auto& pass = static_cast<Pass&>(forward_pass);
  Tensor dx;
  ConstMatrix dy = d_outputs;
  for (std::size_t position = entries_.size(); position-- > 0; pass.layers.pop_back()) {
    const Entry& entry = entries_[position];
    const ConstMatrix x = pass.layers.back().x;
    context.spans.begin(context.stream, Activity::backward, entry.number);
    dy = dx = entry.layer->backward(pass.layers.back(), dy, position > 0, context);
    if (entry.has_parameters) ready(store_.layer_range(entry.number));
    if (position == 0) continue;
    require_shape(dy, x.rows, x.cols, "dx", position);
    if (dy.dtype != x.dtype) dy = dx = converted(dy, x.dtype, context);
  }
}

Parameter LayerList::parameter(const std::string& name, const std::vector<Index>& shape, float bound) {
  require(std::ranges::all_of(shape, [](Index size) { return size > 0; }), "a parameter's sizes are positive");
  if (!open_layer_) open_layer_ = store_.begin_layer();
  return {store_, store_.declare({{name}, shape, bound})};
}

void LayerList::add(std::unique_ptr<Layer> layer) {
  require(layer != nullptr, "add() is given a layer");
  append(std::move(layer), std::exchange(open_layer_, std::nullopt));
}

void LayerList::add_linear(const std::string& name, Index inputs, Index outputs, Activation activation) {
  require(inputs > 0 && outputs > 0, "a linear layer's sizes are positive");
  const Linear linear(store_, name, inputs, outputs);
  append(as_layer(linear, activation), linear.layer());
}

void LayerList::add_lstm(const std::string& name, Index inputs, Index hidden, int layers, int directions) {
  require(inputs > 0 && hidden > 0 && layers > 0, "an LSTM's sizes are positive");
  require(directions == 1 || directions == 2, "an LSTM has one direction or two");
  const DeviceInfo limits = platform_.kernel_limits();
  LstmShape shape{inputs, hidden, directions, precision(), data_.longest};
  const LstmVariant variant = lstm_kernel_.emplace(choose_lstm_variant(std::nullopt, shape, limits)).variant;
  for (int depth = 0; depth < layers; ++depth) {
    LstmLayer lstm(store_, name, depth, shape, make_lstm_kernel(variant, shape, limits, platform_.compute()));
    const int number = lstm.layer();
    append(as_layer(std::move(lstm), shape.inputs), number);
    shape.inputs = shape.outputs();
  }
  last_directions_ = directions;
}

void LayerList::add_pool(Pooling pooling) {
  if (pooling != Pooling::none) append(as_layer(pooling, last_directions_), std::nullopt);
}

void LayerList::append(std::unique_ptr<Layer> layer, std::optional<int> number) {
  require(!open_layer_, "add() follows the parameters of its layer, with no other layer between");
  const int before = entries_.empty() ? 0 : entries_.back().number;
  entries_.push_back({std::move(layer), number.value_or(before), number.has_value()});
  last_directions_ = 1;
}

void LayerList::check_parameters() const {
  require(!open_layer_, "add() follows the parameters of its layer");
  require(store_.count() > 0, "a model has a parameter");
  std::set<std::string> names;
  for (const NamedParameter& each : store_.named()) {
    if (!names.insert(each.name).second) throw std::logic_error("two parameters are named " + each.name);
    if (each.name.starts_with("data.")) throw std::logic_error(each.name + ": names that begin with data. are taken");
  }
}

}  // namespace lockstep
