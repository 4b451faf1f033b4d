// Moves a run's state between a checkpoint and the ranks' devices. Rank 0 alone touches the file, so the ranks need no
// common file system, and the file does not depend on how the state was spread over them.
#pragma once

#include "comm/world/world.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

// Rows laid out like the ParameterStore's. All but the weights may be empty.
struct TrainingState {
  RunPosition position;
  std::vector<float> weights;
  std::vector<float> mean;
  std::vector<float> mean_square;
  std::vector<float> best_weights;
  Tensors exchange;  // only on rank 0
};

// Communicates. On rank 0 it fills in the position and the tensors. It waits for the stream. `room` is a result of
// room_for_checkpoint, or is empty.
Checkpoint capture(const World& world, const RunPosition& position, std::span<const float> best_weights,
                   const ParameterStore& parameters, Stepper& stepper, Stream& stream, Checkpoint room);
// Getting this memory from the system takes longer than filling it, so another thread can do that beforehand.
Checkpoint room_for_checkpoint(const std::vector<NamedParameter>& named, int optimizer_rows);

// A checkpoint of another model is an InputError.
TrainingState state_in(const Checkpoint& checkpoint, const ParameterStore& parameters);

// Gives every rank the state of rank 0.
void share(const World& world, TrainingState& state);

// The optimizer must be new. The weights are uploaded separately.
void restore(const TrainingState& state, Optimizer& optimizer, Stream& stream);

// Communicates. If the number of ranks has changed, the ranks get equal parts of the sum of what they had of their own.
void restore_exchange(const World& world, const Tensors& stored, std::span<const ExchangeTensor> state, Stream& stream);

}  // namespace lockstep
