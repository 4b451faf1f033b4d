#include "engine/run/training_state.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

Tensors by_name(std::span<const float> flat, const ParameterStore& parameters) {
  Tensors tensors;
  if (flat.empty()) return tensors;
  for (const auto& [name, shape, range] : parameters.named()) {
    tensors[name] = {shape, {flat.begin() + range.begin, flat.begin() + range.end}};
  }
  return tensors;
}

std::vector<float> flattened(const Tensors& tensors, const ParameterStore& parameters) {
  if (tensors.empty()) return {};
  const std::vector<NamedParameter> named = parameters.named();
  std::vector<float> flat(parameters.weights().cols);
  for (const NamedParameter& wanted : named) {
    const auto found = tensors.find(wanted.name);
    if (tensors.size() != named.size() || found == tensors.end() || found->second.shape != wanted.shape) {
      throw InputError(fmt::format("the checkpoint is of another model: its tensors do not match at {}", wanted.name));
    }
    std::ranges::copy(found->second.values, flat.begin() + wanted.range.begin);
  }
  return flat;
}

template <class Value>
void broadcast(const World& world, Value& value) {
  static_assert(std::is_trivially_copyable_v<Value>);
  world.broadcast(std::as_writable_bytes(std::span(&value, 1)));
}

}  // namespace

Checkpoint capture(const RunPosition& position, std::span<const float> best_weights, const ParameterStore& parameters,
                   const Optimizer& optimizer, Stream& stream) {
  const auto fetch = [&](Matrix row) {
    return row.present() ? by_name(download<float>(row, stream), parameters) : Tensors();
  };
  return {.position = position,
          .weights = fetch(parameters.weights()),
          .mean = fetch(optimizer.mean()),
          .mean_square = fetch(optimizer.mean_square()),
          .best_weights = by_name(best_weights, parameters)};
}

TrainingState state_in(const Checkpoint& checkpoint, const ParameterStore& parameters) {
  return {checkpoint.position, flattened(checkpoint.weights, parameters), flattened(checkpoint.mean, parameters),
          flattened(checkpoint.mean_square, parameters), flattened(checkpoint.best_weights, parameters)};
}

void share(const World& world, TrainingState& state) {
  broadcast(world, state.position);
  for (std::vector<float>* row : {&state.weights, &state.mean, &state.mean_square, &state.best_weights}) {
    std::size_t size = row->size();
    broadcast(world, size);
    row->resize(size);
    world.broadcast(std::as_writable_bytes(std::span(*row)));
  }
}

void restore(const TrainingState& state, Optimizer& optimizer, Stream& stream) {
  if (optimizer.mean().present() == state.mean.empty() ||
      optimizer.mean_square().present() == state.mean_square.empty()) {
    throw InputError("the checkpoint is of another optimizer");
  }
  stream.copy(optimizer.mean().data, state.mean.data(), state.mean.size() * sizeof(float));
  stream.copy(optimizer.mean_square().data, state.mean_square.data(), state.mean_square.size() * sizeof(float));
  stream.synchronize();
  optimizer.advance(state.position.step);
}

}  // namespace lockstep
