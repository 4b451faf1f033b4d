// Makes a run's sources of sequences, from the user's files or from the built-in workload.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "engine/data/prepare/recipe.hpp"
#include "kernels/sequence/lengths.hpp"

namespace lockstep {

struct SyntheticOptions {
  Index inputs = 512;
  Index outputs = 512;
  LengthPattern lengths = LengthPattern::ramp;
  int max_length = 245;
};

// What a model that gives one output a sequence does about a target that changes from step to step.
enum class ChangingTargets {
  error,
  take_last,
  per_step,  // the model gets an output for each step instead
};

struct DataOptions {
  std::optional<std::filesystem::path> train;  // without it, the built-in workload
  std::optional<std::filesystem::path> valid;
  SyntheticOptions built_in;
  MissingPolicy missing = MissingPolicy::error;
  int batch = 64;  // over all ranks
  bool shuffle = true;
  bool normalize = true;
  bool target_per_step = false;
  // False for an autoencoder. The files then need no targets, and each step's target is its own standardised input.
  bool needs_targets = true;
  int window = 0;  // if not 0, a sample is any run of this many steps of one sequence
  std::uint64_t seed = 0;

  TableOptions table;
  ArrayFiles train_arrays;
  ArrayFiles valid_arrays;
  bool channels_first = false;
  std::optional<Task> task;
  bool exact_labels = false;
  ChangingTargets changing_targets = ChangingTargets::error;
  double holdout = 0;  // the share of `train` that is set aside for validation
  // The recipe of a saved model. Its columns, classes, features and scaling replace those that `train` would give, and
  // its window, horizon, quantiles and loss stand for those that are not given here.
  std::optional<DataRecipe> recipe;

  std::vector<std::filesystem::path> further_train;  // more files or folders, as with `train`
  std::vector<std::filesystem::path> further_valid;
  std::optional<std::string> valid_from;  // a time in ISO form, or a number
  int horizon = 0;                        // if not 0, a window predicts the targets of this many rows after it
  bool calendar = false;
  std::optional<double> max_gap;  // in steps: the longest time from one row of a window to the next
  std::optional<LossKind> loss;
  std::vector<float> quantiles;
  // A step without a target keeps its inputs, and the loss skips it. Only the stock losses can.
  bool masks_targets = false;
  int rules_version = kDataRulesVersion;
};

struct SequenceData {
  std::unique_ptr<SampleSource> train;
  std::unique_ptr<SampleSource> valid;  // may be null
  Normalization normalization;          // no columns for the built-in workload
  std::vector<std::string> classes;
  std::vector<std::string> descriptions;  // what was read: a line a source, with details indented under it
  std::vector<std::string> notes;
  std::uint64_t fingerprint = 0;  // of the samples read from files, whatever their paths and the way they were saved
  std::optional<ReadingRules> rules;

  // What a model must take to serve both sources.
  DataShape shape() const;
};

SequenceData load_sequence_data(const DataOptions& options);

// The built-in workloads. The second is the autoencoder's: noisy sine waves that are their own targets.
SequenceData built_in_sequences(const DataOptions& options);
SequenceData built_in_waves(const DataOptions& options);

// How to read `file`, and how to make samples. Whatever the options leave open is taken from their recipe, if they have
// one.
SampleRules sample_rules_for(const DataOptions& options);
ReadOptions read_options_for(const DataOptions& options, const std::filesystem::path& file);

}  // namespace lockstep
