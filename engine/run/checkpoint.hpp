// A checkpoint is a safetensors file with the weights under PyTorch's names, so Lockstep and PyTorch can read it as
// a model. All else that a run needs to go on is under "data." and in the metadata. docs/long-runs.md has the format.
#pragma once

#include "engine/io/safetensors.hpp"
#include "engine/run/run_position.hpp"

namespace lockstep {

// Each is written in the earliest format that holds it: 2 added an exchange's state, and 3 the loss scale.
constexpr int kCheckpointFormat = 3;
constexpr const char* kCheckpointFormatKey = "lockstep_checkpoint";

using Tensors = std::map<std::string, StoredTensor>;
// What decides a run's result. The program chooses the keys and compares the values; the engine only stores them.
using Settings = std::map<std::string, std::string>;

struct Checkpoint {
  Settings settings;
  Index planned_steps = 0;
  RunPosition position;
  Tensors weights;
  // Each is empty, or has the names and shapes of the weights.
  Tensors mean;
  Tensors mean_square;
  Tensors best_weights;
  // An exchange's own state. A tensor of which each rank has its own has the ranks as a further, first dimension.
  Tensors exchange;
  int data_rules = 1;  // the DataOptions::rules_version that its samples were made under
};

// A value that is not finite is refused, so that it cannot replace a good checkpoint.
TensorFile checkpoint_file(Checkpoint checkpoint);
// Writes such a file atomically, and gives it its checksum meanwhile.
void write_checkpoint(const std::filesystem::path& path, TensorFile& file);

// A file that is damaged, of a later format, or no checkpoint, is an InputError.
Checkpoint read_checkpoint(const std::filesystem::path& path);
// Does the same for a file that has been read. Messages call it `name`.
Checkpoint checkpoint_in(TensorFile file, const std::string& name);

// Reads only the header, since this is needed before the data is. A damaged file is an InputError.
int data_rules_of_checkpoint(const std::filesystem::path& path);

// The checksum covers everything in the file but itself.
std::string checksum_of(const TensorFile& file);

}  // namespace lockstep
