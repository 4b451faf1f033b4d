#include "engine/run/training_state.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/run/named_tensors.hpp"

namespace lockstep {
namespace {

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

// On rank 0 it returns the values that rank `from` has.
template <class Value>
std::vector<Value> fetch_from(const World& world, int from, std::vector<Value> values) {
  std::size_t size = values.size();
  world.transfer(std::as_writable_bytes(std::span(&size, 1)), from, 0);
  values.resize(size);
  world.transfer(std::as_writable_bytes(std::span(values)), from, 0);
  return values;
}

// Joins the shards of one row of the optimizer's state, on rank 0.
std::vector<float> joined_shards(const World& world, const Optimizer& optimizer, Matrix row, Index size,
                                 Stream& stream) {
  const std::vector<float> own = download<float>(row, stream);
  std::vector<float> whole(world.is_root() ? size : 0);
  for (int rank = 0; rank < world.size(); ++rank) {
    const std::vector<ParameterRange> shards = fetch_from(world, rank, optimizer.shards());
    const std::vector<float> values = fetch_from(world, rank, rank == world.rank() ? own : std::vector<float>());
    if (!world.is_root()) continue;
    for (auto next = values.begin(); const ParameterRange& shard : shards) {
      std::copy_n(next, shard.size(), whole.begin() + shard.begin);
      next += shard.size();
    }
  }
  return whole;
}

StoredTensor stored_form(const World& world, const ExchangeTensor& tensor, Stream& stream) {
  if (!tensor.by_rank && !world.is_root()) return {};
  StoredTensor stored{{tensor.values.rows, tensor.values.cols}, download<float>(tensor.values, stream)};
  if (!tensor.by_rank) return stored;
  stored.shape.insert(stored.shape.begin(), world.size());
  for (int rank = 1; rank < world.size(); ++rank) {
    const std::vector<float> values =
        fetch_from(world, rank, rank == world.rank() ? stored.values : std::vector<float>());
    if (world.is_root()) stored.values.insert(stored.values.end(), values.begin(), values.end());
  }
  return stored;
}

void require_matching(const Tensors& stored, std::span<const ExchangeTensor> state) {
  const auto matches = [&](const ExchangeTensor& tensor) {
    const auto found = stored.find(tensor.name);
    if (found == stored.end()) return false;
    const std::vector<Index>& shape = found->second.shape;
    return shape.size() == (tensor.by_rank ? 3 : 2) && shape.front() > 0 && shape.back() == tensor.values.cols &&
           shape[shape.size() - 2] == tensor.values.rows;
  };
  if (stored.size() != state.size() || !std::ranges::all_of(state, matches)) {
    throw InputError("the checkpoint is of another exchange: its state does not match");
  }
}

std::vector<float> part_for_rank(const StoredTensor& stored, int rank, int ranks) {
  const auto size = static_cast<Index>(stored.values.size()) / stored.shape.front();
  if (stored.shape.front() == ranks)
    return {stored.values.begin() + rank * size, stored.values.begin() + (rank + 1) * size};
  std::vector<float> part(size);
  for (std::size_t i = 0; i < stored.values.size(); ++i) part[i % size] += stored.values[i] / static_cast<float>(ranks);
  return part;
}

}  // namespace

Checkpoint capture(const World& world, const RunPosition& position, std::span<const float> best_weights,
                   const ParameterStore& parameters, Stepper& stepper, Stream& stream, Checkpoint room) {
  const auto fetch = [&](Matrix row, bool sharded, Tensors& into) {
    if (!row.present() || (!sharded && !world.is_root())) return Tensors();
    if (!sharded) return download_by_name(row, parameters, stream, std::move(into));
    return copy_by_name(joined_shards(world, stepper.optimizer(), row, parameters.weights().cols, stream), parameters);
  };
  const bool sharded = !stepper.exchange().shards.empty();
  Checkpoint checkpoint{.position = position,
                        .weights = fetch(parameters.weights(), false, room.weights),
                        .mean = fetch(stepper.optimizer().mean(), sharded, room.mean),
                        .mean_square = fetch(stepper.optimizer().mean_square(), sharded, room.mean_square),
                        .best_weights = world.is_root() ? copy_by_name(best_weights, parameters) : Tensors()};
  for (const ExchangeTensor& tensor : stepper.exchange().state) {
    checkpoint.exchange[tensor.name] = stored_form(world, tensor, stream);
  }
  return checkpoint;
}

Checkpoint room_for_checkpoint(const std::vector<NamedParameter>& named, int optimizer_rows) {
  return {.weights = zeros_by_name(named),
          .mean = optimizer_rows > 0 ? zeros_by_name(named) : Tensors(),
          .mean_square = optimizer_rows > 1 ? zeros_by_name(named) : Tensors()};
}

TrainingState state_in(const Checkpoint& checkpoint, const ParameterStore& parameters) {
  return {checkpoint.position,
          flattened(checkpoint.weights, parameters),
          flattened(checkpoint.mean, parameters),
          flattened(checkpoint.mean_square, parameters),
          flattened(checkpoint.best_weights, parameters),
          checkpoint.exchange};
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
  const auto upload_shards = [&](const std::vector<float>& whole, Matrix row) {
    if (whole.empty()) return;
    for (float* next = row.at<float>(); const ParameterRange& shard : optimizer.shards()) {
      stream.copy(next, whole.data() + shard.begin, shard.size() * sizeof(float));
      next += shard.size();
    }
  };
  upload_shards(state.mean, optimizer.mean());
  upload_shards(state.mean_square, optimizer.mean_square());
  stream.synchronize();
  optimizer.advance(state.position.step);
  if (LossScaler* scaler = optimizer.scaler()) scaler->resume(state.position.scaling, state.position.step, stream);
}

void restore_exchange(const World& world, const Tensors& stored, std::span<const ExchangeTensor> state,
                      Stream& stream) {
  world.agree([&] {
    if (world.is_root()) require_matching(stored, state);
  });
  for (const ExchangeTensor& tensor : state) {
    std::vector<float> values(tensor.values.size());
    for (int rank = world.size() - 1; rank >= 0; --rank) {  // rank 0 keeps the last
      if (world.is_root()) {
        const StoredTensor& whole = stored.at(tensor.name);
        values = tensor.by_rank ? part_for_rank(whole, rank, world.size()) : whole.values;
      }
      world.transfer(std::as_writable_bytes(std::span(values)), 0, rank);
    }
    stream.copy(tensor.values.data, values.data(), tensor.values.bytes());
    stream.synchronize();
  }
}

}  // namespace lockstep
