#include "engine/data/prepare/sequence_data.hpp"

#include <algorithm>

#include "engine/data/prepare/file_loader.hpp"

namespace lockstep {

DataShape SequenceData::shape() const {
  DataShape both = train->shape();
  if (valid) both.longest = std::max(both.longest, valid->shape().longest);
  return both;
}

SequenceData load_sequence_data(const DataOptions& options) {
  return options.train ? load_files(options) : built_in_sequences(options);
}

SampleRules sample_rules_for(const DataOptions& options) {
  SampleRules rules = options.recipe ? options.recipe->rules.samples : SampleRules();
  if (options.horizon > 0) rules.horizon = options.horizon;
  if (options.max_gap) rules.max_gap = options.max_gap;
  if (options.valid_from) rules.fills_from_later = false;
  if (options.loss || !options.quantiles.empty()) {
    rules.loss = options.loss.value_or(LossKind::quantile);
    rules.quantiles = options.quantiles;
  }
  return rules;
}

ReadOptions read_options_for(const DataOptions& options, const std::filesystem::path& file) {
  constexpr int kLeastDefaultWindow = 4;
  ReadOptions read{
      .table = options.table,
      .arrays = options.train_arrays,
      .channels_first = options.channels_first,
      .prefer_step_targets = options.target_per_step || options.changing_targets == ChangingTargets::per_step,
      .targets = options.needs_targets ? TargetUse::required : TargetUse::ignored,
      .task = options.task,
      .exact_labels = options.exact_labels,
      .missing = options.missing,
      .window = options.window,
      .further_files = options.further_train,
      .rules_version = options.rules_version};
  const SampleRules samples = sample_rules_for(options);
  if (read.window == 0 && options.recipe) read.window = options.recipe->rules.window;
  if (read.window == 0 && samples.horizon > 0) read.window = std::max(2 * samples.horizon, kLeastDefaultWindow);
  read.forecasts = samples.horizon > 0;
  read.fills_from_later = samples.fills_from_later;
  read.keep_moments =
      read.forecasts || read.window > 1 || options.valid_from || options.calendar || !samples.calendar.empty();
  // A sequence that is trained on its last step's target needs that step to have one.
  read.masks_targets = options.masks_targets && options.rules_version > 1 &&
                       (read.window > 0 || options.changing_targets != ChangingTargets::take_last);
  if (!options.recipe) return read;
  const ReadingRules& rules = options.recipe->rules;
  read.training_columns = rules.columns;
  read.channels = std::ssize(options.recipe->normalization.inputs.mean);
  read.task = options.recipe->classes.empty() ? Task::regress : Task::classify;
  read.channels_first = read.channels_first || (rules.channels_first && is_npy_file(file));
  read.exact_labels = read.exact_labels || rules.exact_labels;
  if (read.missing == MissingPolicy::error) read.missing = rules.missing;
  read.table.missing_values.insert(read.table.missing_values.end(), rules.missing_values.begin(),
                                   rules.missing_values.end());
  return read;
}

}  // namespace lockstep
