#include "engine/data/prepare/sequence_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/data/prepare/description.hpp"
#include "engine/data/prepare/stored_source.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

class FileLoader {
 public:
  explicit FileLoader(const DataOptions& options)
      : options_(options), read_(read_options_for(options, *options.train)) {}

  SequenceData load() && {
    DataFile file = read_data_file(*options_.train, read_);
    check_options_apply(file);
    data_.rules = {file.columns, read_.missing, read_.window, read_.channels_first, read_.exact_labels};
    data_.classes = options_.recipe && !options_.recipe->classes.empty() ? options_.recipe->classes : file.set.classes;
    set_shape(file);
    if (options_.recipe) match_to(file.set, "the saved model", std::ssize(options_.recipe->normalization.inputs.mean));

    Selection train = select(file);
    std::optional<Selection> valid;
    if (options_.holdout > 0) {
      valid = hold_out(train, options_.holdout, read_.window,
                       RandomKey(options_.seed, RandomUse::shuffle).child(UINT64_MAX));
    }
    const SampleList samples = samples_of(train);
    const SampleStatistics statistics = measure_samples(train, samples, shape_.target_per_step, fingerprint_);
    set_normalization(statistics);
    add(data_.notes, constant_column_notes(statistics, file.columns));
    std::unique_ptr<StoredSource> source = source_of(
        samples, options_.shuffle ? std::optional(RandomKey(options_.seed, RandomUse::shuffle)) : std::nullopt);

    if (options_.valid) valid = select_validation(file);
    if (valid) {
      const SampleList valid_samples = samples_of(*valid);
      measure_samples(*valid, valid_samples, shape_.target_per_step, fingerprint_);
      data_.valid = options_.valid ? source_of(valid_samples, std::nullopt)
                                   : std::make_unique<StoredSource>(valid_samples, *source, options_.batch);
      if (!options_.valid) {
        data_.descriptions.push_back("held out for validation: " + describe_samples(*valid, valid_samples));
      }
    }
    data_.train = std::move(source);
    data_.fingerprint = fingerprint_.value();
    return std::move(data_);
  }

 private:
  static void add(std::vector<std::string>& to, const std::vector<std::string>& lines) {
    to.insert(to.end(), lines.begin(), lines.end());
  }

  void check_options_apply(const DataFile& file) const {
    const std::string name = options_.train->string();
    if (!file.columns && options_.table.names_columns() && !options_.valid) {
      const std::string remedy = fmt::format("; give an array's targets with {}", setting::kTrainTargets);
      throw InputError(fmt::format("{}, {}, {} and {} name the columns of a table, and {} is not one{}", setting::kId,
                                   setting::kTime, setting::kTarget, setting::kDrop, name,
                                   file.set.inputs.mapped ? remedy : ""));
    }
    if (options_.task && options_.needs_targets && file.set.task != options_.task) {
      throw InputError(fmt::format("{} contradicts the header of {}; change @classLabel and @targetLabel there",
                                   setting::kTask, name));
    }
  }

  void set_shape(const DataFile& file) {
    const SequenceSet& set = file.set;
    const bool changes = !file.target_change.empty() && read_.window == 0;
    shape_ = {set.task, set.inputs.cols, set.task == Task::classify ? std::ssize(data_.classes) : set.targets.cols,
              options_.target_per_step || (changes && options_.changing_targets == ChangingTargets::per_step)};
    if (!options_.needs_targets) shape_ = {Task::regress, set.inputs.cols, set.inputs.cols, true};
    if (set.task == Task::classify && shape_.outputs == 1)
      data_.notes.emplace_back("There is only one class, so there is nothing to learn.");
    if (set.is_table && set.ids.size() == 0 && read_.window == 0) {
      data_.notes.emplace_back(
          fmt::format("With no {}, the whole table is one sequence and one sample; {} cuts it into many.", setting::kId,
                      setting::kWindow));
    }
  }

  void set_normalization(const SampleStatistics& statistics) {
    const Index target_cols = shape_.task == Task::classify ? 0 : shape_.outputs;
    Normalization& scaling = data_.normalization;
    scaling = {ColumnScaling::identity(shape_.inputs), ColumnScaling::identity(target_cols)};
    if (options_.normalize)
      scaling = options_.recipe ? options_.recipe->normalization
                                : Normalization{statistics.inputs.scaling(), statistics.targets.scaling()};
    if (!options_.needs_targets) scaling.targets = scaling.inputs;
    if (std::ssize(scaling.targets.mean) != target_cols) {
      throw InputError(
          fmt::format("{} does not go with the saved model: their targets differ", options_.train->string()));
    }
  }

  // Classes are matched by name, since two files may have different ones, or list them in different orders.
  void match_to(SequenceSet& set, const std::string& other, Index channels) const {
    const auto fail = [&](const std::string& difference) {
      throw InputError(fmt::format("{} does not go with {}: {}", set.path.string(), other, difference));
    };
    if (set.inputs.cols != channels)
      fail(fmt::format("it has {}, not {}", counted(set.inputs.cols, "channel"), channels));
    if (!options_.needs_targets) return;
    if (set.task != shape_.task) fail("one has class labels and the other numeric targets");
    if (set.task == Task::regress && set.targets.cols != shape_.outputs) {
      fail(fmt::format("it has {}, not {}", counted(set.targets.cols, "target"), shape_.outputs));
    }
    if (set.task == Task::regress) return;
    const std::vector<int> numbers = match_classes(set.classes, data_.classes, read_.exact_labels);
    for (const float label : set.targets.held) {
      if (label >= 0 && numbers[static_cast<Index>(label)] < 0) {
        fail(fmt::format("only it has the class {}", excerpt(set.classes[static_cast<Index>(label)])));
      }
    }
    renumber_classes(set, numbers);
  }

  Selection select_validation(const DataFile& training) {
    ReadOptions read = read_;
    read.further_files = options_.further_valid;
    read.arrays = options_.valid_arrays;
    read.array_settings = {setting::kValidTargets, setting::kValidLengths};
    read.channels = shape_.inputs;
    read.task = shape_.task;
    read.prefer_step_targets = !training.target_change.empty();
    if (training.columns) {
      read.training_columns = training.columns;
      read.table.id = read.table.time = read.table.target = {};
    }
    DataFile file = read_data_file(*options_.valid, read);
    match_to(file.set, options_.train->string(), shape_.inputs);
    return select(file);
  }

  // Takes the file's set, and describes it.
  Selection select(DataFile& file) {
    if (!file.target_change.empty() && read_.window == 0 && !shape_.target_per_step) {
      if (options_.changing_targets != ChangingTargets::take_last) {
        throw InputError(
            fmt::format("{0}; pass {1} none for a target at each step, {1} last for the last step's, or {2}",
                        file.target_change, setting::kPool, setting::kWindow));
      }
      data_.notes.push_back(
          fmt::format("{}; with {} last, only the last step's counts.", file.target_change, setting::kPool));
    }
    // Sorted, so that the order in which a table has its ids cannot change the result.
    SequenceSet& set = file.set;
    const auto by_id = [&](const RowRange& one, const RowRange& other) {
      return natural_less(set.ids[one.sequence], set.ids[other.sequence]);
    };
    if (options_.shuffle && set.ids.size() > 0 && !std::ranges::is_sorted(set.sequences, by_id))
      std::ranges::sort(set.sequences, by_id);

    Selection all = Selection::all_of(std::make_shared<SequenceSet>(std::move(set)));
    const SampleList samples = samples_of(all);
    const bool first = data_.descriptions.empty();
    add(data_.descriptions, describe_file(file, all, samples));
    if (first && !data_.classes.empty()) data_.descriptions.push_back("  classes: " + listed(data_.classes));
    add(data_.notes, file.notes);
    return all;
  }

  SampleList samples_of(const Selection& selection) const {
    return {selection, read_.window,
            !options_.needs_targets  ? WindowTargets::none
            : shape_.target_per_step ? WindowTargets::all
                                     : WindowTargets::last};
  }

  std::unique_ptr<StoredSource> source_of(const SampleList& samples, std::optional<RandomKey> shuffle) const {
    return std::make_unique<StoredSource>(samples, shape_,
                                          options_.needs_targets ? BatchTargets::from_set : BatchTargets::inputs,
                                          data_.normalization, options_.batch, shuffle);
  }

  const DataOptions& options_;
  ReadOptions read_;
  DataShape shape_;
  Fingerprint fingerprint_;
  SequenceData data_;
};

}  // namespace

DataShape SequenceData::shape() const {
  DataShape both = train->shape();
  if (valid) both.longest = std::max(both.longest, valid->shape().longest);
  return both;
}

SequenceData load_sequence_data(const DataOptions& options) {
  return options.train ? FileLoader(options).load() : built_in_sequences(options);
}

ReadOptions read_options_for(const DataOptions& options, const std::filesystem::path& file) {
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
  if (!options.recipe) return read;
  const ReadingRules& rules = options.recipe->rules;
  read.training_columns = rules.columns;
  read.channels = std::ssize(options.recipe->normalization.inputs.mean);
  read.task = options.recipe->classes.empty() ? Task::regress : Task::classify;
  read.channels_first = read.channels_first || (rules.channels_first && is_npy_file(file));
  read.exact_labels = read.exact_labels || rules.exact_labels;
  if (read.missing == MissingPolicy::error) read.missing = rules.missing;
  if (read.window == 0) read.window = rules.window;
  return read;
}

}  // namespace lockstep
