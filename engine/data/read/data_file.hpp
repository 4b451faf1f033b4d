// One file of sequences, of any kind: a table, a .ts file or a .npy array.
#pragma once

#include "engine/data/read/missing.hpp"
#include "engine/data/read/table/options.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

enum class TargetUse {
  required,
  optional,  // read where they are, as for a prediction
  ignored,
};

// The arrays that go with a .npy file of inputs.
struct ArrayFiles {
  std::optional<std::filesystem::path> targets;
  std::optional<std::filesystem::path> lengths;
};

// The settings that gave those arrays, for messages.
struct ArraySettings {
  Setting targets = setting::kTrainTargets;
  Setting lengths = setting::kTrainLengths;
};

struct ReadOptions {
  TableOptions table;
  std::optional<TableColumns> like;  // another table, whose columns this one must have
  ArrayFiles arrays;
  ArraySettings array_settings;
  bool channels_first = false;
  bool prefer_step_targets = true;  // for an array of targets that could be [sequences, steps] or [sequences, targets]
  Index channels = 0;               // if known: tells [steps, channels] from [sequences, steps]
  TargetUse targets = TargetUse::required;
  std::optional<Task> task;  // by default, classify if the targets are text
  bool exact_labels = false;
  MissingPolicy missing = MissingPolicy::error;
  int window = 0;
  bool keep_times = false;

  // A window that ends in a step without a target is left out later, but its steps serve other windows.
  bool needs_every_step_target() const { return targets == TargetUse::required && window == 0; }
};

struct DataFile {
  SequenceSet set;                      // has a sequence, and no gap in its inputs
  std::optional<TableColumns> columns;  // if it is a table
  std::string target_change;            // with targets by step, where one first differs within a sequence
  Index mended = 0;                     // sequences that had missing values
  Index skipped = 0;                    // sequences left without a step or a target
  std::vector<std::string> details;     // of how it was read, a line each
  std::vector<std::string> notes;
};

// The kind of file shows in its first bytes. Anything wrong with it is an InputError that names the place.
DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep
