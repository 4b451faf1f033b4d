// Moves a run's state between a checkpoint and the ranks' devices. All ranks hold the same, so rank 0 alone touches the
// file, and the ranks need no common file system.
#pragma once

#include "comm/world/world.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/train/optimizer.hpp"

namespace lockstep {

// Rows laid out like the ParameterStore's. All but the weights may be empty.
struct TrainingState {
  RunPosition position;
  std::vector<float> weights;
  std::vector<float> mean;
  std::vector<float> mean_square;
  std::vector<float> best_weights;
};

// Fills in the position and the tensors. It waits for the stream.
Checkpoint capture(const RunPosition& position, std::span<const float> best_weights, const ParameterStore& parameters,
                   const Optimizer& optimizer, Stream& stream);

// A checkpoint of another model is an InputError.
TrainingState state_in(const Checkpoint& checkpoint, const ParameterStore& parameters);

// Gives every rank the state of rank 0.
void share(const World& world, TrainingState& state);

// The optimizer must be new. The weights are uploaded separately.
void restore(const TrainingState& state, Optimizer& optimizer, Stream& stream);

}  // namespace lockstep
