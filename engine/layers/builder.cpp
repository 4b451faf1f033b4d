#include "engine/layers/builder.hpp"

#include <utility>

namespace lockstep {

Parameter ModelBuilder::parameter(const std::string& name, const std::vector<Index>& shape, float bound) {
  return parameter({{name}, shape, bound});
}

Parameter ModelBuilder::parameter(ParameterSpec spec) {
  std::vector<int>& own = level_.next.own;
  if (own.empty() || own.back() != store_.layer_count() - 1) own.push_back(store_.begin_layer());
  return store_.declare(std::move(spec));
}

void ModelBuilder::add(std::unique_ptr<Layer> layer) {
  require(layer != nullptr, "add() is given a layer");
  level_.next.layer = std::move(layer);
  level_.next.end = store_.layer_count();
  level_.entries.push_back(std::exchange(level_.next, {.first = store_.layer_count()}));
  level_.directions = 1;
}

std::unique_ptr<Layer> ModelBuilder::sequential(const std::function<void(ModelBuilder&)>& build) {
  return collect(build);
}

std::unique_ptr<Sequential> ModelBuilder::collect(const std::function<void(ModelBuilder&)>& build) {
  Level outer = std::exchange(level_, {.next = {.first = store_.layer_count()}});
  build(*this);
  require(level_.next.own.empty(), "add() follows the parameters of its layer");
  return std::make_unique<Sequential>(std::exchange(level_, std::move(outer)).entries, store_);
}

void ModelBuilder::set_loss(std::unique_ptr<Loss> loss) {
  require(loss != nullptr, "set_loss() is given a loss");
  loss_ = std::move(loss);
}

}  // namespace lockstep
