#include "engine/layers/model.hpp"

#include <set>

namespace lockstep {

Model::Model(ModelDefinition definition, const DataShape& data, const BuildTarget& target)
    : definition_(std::move(definition)), data_(data), stream_(target.context.stream), store_(target.precision) {
  ModelBuilder builder(store_, data_, target);
  builder.seed_ = definition_.seed;
  builder.wanted_lstm_kernel_ = definition_.lstm_kernel;
  network_ = builder.collect(definition_.build);
  loss_ = std::move(builder.loss_);
  lstm_kernels_ = std::move(builder.lstm_kernels_);
  loading_ = std::move(builder.loading_);

  require(store_.count() > 0, "a model has a parameter");
  std::set<std::string> names;
  for (const NamedParameter& each : store_.named()) {
    if (!names.insert(each.name).second) throw std::logic_error("two parameters are named " + each.name);
    if (each.name.starts_with("data.")) throw std::logic_error(each.name + ": names that begin with data. are taken");
  }
  store_.allocate(target.context.memory, stream_);
}

LayerPass Model::forward(const Batch& batch, const Context& context) const {
  LayerPass pass{.layout = batch.layout, .x = batch.inputs};
  network_->forward(pass, context);
  const PackedIndex& index = batch.layout.host;
  require_shape(pass.y, data_.target_per_step ? index.tokens : index.sequences, data_.outputs, "y", network_->size());
  return pass;
}

}  // namespace lockstep
