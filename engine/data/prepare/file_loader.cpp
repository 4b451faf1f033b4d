#include "engine/data/prepare/file_loader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/prepare/description.hpp"
#include "engine/data/prepare/split.hpp"
#include "engine/data/prepare/stored_source.hpp"
#include "engine/data/prepare/usable_rows.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

constexpr const char* kSavedModel = "the saved model";

struct FileRows {
  std::shared_ptr<SequenceSet> set;
  Selection rows;
  Index samples = 0;
};

[[noreturn]] void fail_to_match(const SequenceSet& set, const std::string& other, const std::string& difference) {
  throw InputError(fmt::format("{} does not go with {}: {}", set.path.string(), other, difference));
}

class FileLoader {
 public:
  explicit FileLoader(const DataOptions& options)
      : options_(options), read_(read_options_for(options, *options.train)), rules_(sample_rules_for(options)) {
    rules_.spacing.reset();  // a saved model goes on at the spacing of its new data
  }

  SequenceData load() && {
    DataFile file = read_data_file(*options_.train, read_);
    check_options_apply(file);
    data_.classes = options_.recipe && !options_.recipe->classes.empty() ? options_.recipe->classes : file.set.classes;
    set_shape(file);
    if (options_.recipe) match_targets(file.set, kSavedModel);

    FileRows train = select(file);
    const std::optional<Selection> held = set_aside(train.rows);
    set_features(train);
    const SampleList samples = samples_of(train.rows);
    const SampleStatistics statistics = measure_samples(train.rows, samples, shape_.target_per_step, fingerprint_);
    set_normalization(statistics, samples);
    add(data_.descriptions, describe_rules(rules_, shape_.inputs));
    add(data_.notes, constant_column_notes(statistics, features_));
    if (statistics.has_missing_targets) note_missing_targets(train.rows);

    const SampleTable table = table_of(held ? std::vector{train.rows, *held} : std::vector{train.rows}, statistics);
    data_.train =
        source_of(samples, statistics, table,
                  options_.shuffle ? std::optional(RandomKey(options_.seed, RandomUse::shuffle)) : std::nullopt);
    if (held) describe_split(*held, add_validation(*held, table), samples.size(), train.samples);
    if (options_.valid) {
      const Selection rows = read_validation(file);
      add_validation(rows, table_of({rows}, statistics));
    }
    data_.rules = {file.columns,
                   read_.missing,
                   read_.window,
                   read_.channels_first,
                   read_.exact_labels,
                   rules_,
                   read_.table.missing_values};
    data_.fingerprint = fingerprint_.value();
    return std::move(data_);
  }

 private:
  static void add(std::vector<std::string>& to, const std::vector<std::string>& lines) {
    to.insert(to.end(), lines.begin(), lines.end());
  }

  Index target_cols() const { return shape_.task == Task::classify ? 0 : shape_.outputs / rules_.outputs_a_target(); }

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
    const std::optional<Setting> of_values = rules_.horizon > 0          ? setting::kHorizon
                                             : !rules_.quantiles.empty() ? setting::kQuantiles
                                             : options_.loss             ? std::optional(setting::kLoss)
                                                                         : std::nullopt;
    if (of_values && file.set.task == Task::classify)
      throw InputError(
          fmt::format("{} is for targets that are numbers, and those of {} are classes", *of_values, name));
    if (rules_.loss == LossKind::nse && !file.set.targets_by_step) {
      throw InputError(
          fmt::format("{} nse goes by how much each sequence's targets vary, and {} has one for each sequence",
                      setting::kLoss, name));
    }
    if (rules_.horizon == 0 && !options_.table.known.empty())
      throw InputError(fmt::format("{} needs {}; without it, every input is of a step that the model sees",
                                   setting::kKnown, setting::kHorizon));
  }

  void set_shape(const DataFile& file) {
    const SequenceSet& set = file.set;
    const bool changes = !file.target_change.empty() && read_.window == 0;
    shape_ = {set.task, set.inputs.cols,
              set.task == Task::classify ? std::ssize(data_.classes) : set.targets.cols * rules_.outputs_a_target(),
              options_.target_per_step || (changes && options_.changing_targets == ChangingTargets::per_step)};
    shape_.loss = rules_.loss;
    shape_.quantiles = rules_.quantiles;
    shape_.target_weights = rules_.loss == LossKind::nse ? set.targets.cols : 0;
    if (shape_.outputs > kMostColumns && set.task == Task::regress) {
      throw InputError(fmt::format("the targets, leads and quantiles make {} outputs, over the limit of {}; lower {}",
                                   shape_.outputs, kMostColumns, setting::kHorizon));
    }
    if (!options_.needs_targets) shape_ = {Task::regress, set.inputs.cols, set.inputs.cols, true};
    if (set.task == Task::classify && shape_.outputs == 1)
      data_.notes.emplace_back("There is only one class, so there is nothing to learn.");
    if (set.is_table && set.ids.size() == 0 && read_.window == 0) {
      data_.notes.emplace_back(
          fmt::format("With no {}, the whole table is one sequence and one sample; {} cuts it into many.", setting::kId,
                      setting::kWindow));
    }
  }

  // Classes are matched by name, since two files may have different ones, or list them in different orders.
  void match_targets(SequenceSet& set, const std::string& other) const {
    const auto fail = [&](const std::string& difference) { fail_to_match(set, other, difference); };
    if (!options_.needs_targets) return;
    if (set.task != shape_.task) fail("one has class labels and the other numeric targets");
    if (set.task == Task::regress && set.targets.cols != target_cols()) {
      fail(fmt::format("it has {}, not {}", counted(set.targets.cols, "target"), target_cols()));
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

  // Takes the file's set, and describes it.
  FileRows select(DataFile& file) {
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

    FileRows all{std::make_shared<SequenceSet>(std::move(set))};
    all.rows = select_usable_rows(all.set, file, read_, rules_);
    const SampleList samples = samples_of(all.rows);
    all.samples = samples.size();
    const bool first = data_.descriptions.empty();
    add(data_.descriptions, describe_file(file, all.rows, samples));
    if (first && !data_.classes.empty()) data_.descriptions.push_back("  classes: " + listed(data_.classes));
    add(data_.notes, file.notes);
    return all;
  }

  std::optional<Selection> set_aside(Selection& rows) const {
    if (options_.holdout > 0) {
      return hold_out(rows, options_.holdout, read_.window, rules_.horizon,
                      RandomKey(options_.seed, RandomUse::shuffle).child(UINT64_MAX));
    }
    if (!options_.valid_from) return std::nullopt;
    std::optional<Index> history;  // the rows of a sample that come before its first target
    if (read_.window > 0) history = rules_.horizon > 0 ? read_.window : read_.window - 1;
    if (shape_.target_per_step) history = 0;
    return split_at_time(rows, *options_.valid_from, history);
  }

  void set_features(FileRows& train) {
    if (!options_.recipe) choose_categories(train.rows, rules_);
    if (options_.calendar && rules_.calendar.empty()) choose_calendar(train.rows, rules_, data_.notes);
    features_ = make_features(*train.set, rules_, data_.notes);
    rules_.target_inputs = features_.targets;
    rules_.known_inputs = features_.known;
    const bool are_the_columns = rules_.horizon == 0 && features_.bounded.empty();
    rules_.inputs = are_the_columns ? std::vector<std::string>() : features_.names;
    shape_.inputs =
        options_.recipe ? std::ssize(options_.recipe->normalization.inputs.mean) : count_inputs(*train.set, rules_);
    match_inputs(*train.set, kSavedModel);
    if (!options_.needs_targets) shape_.outputs = shape_.inputs;
  }

  void match_inputs(const SequenceSet& set, const std::string& other) const {
    if (const Index inputs = count_inputs(set, rules_); inputs != shape_.inputs)
      fail_to_match(set, other, fmt::format("it has {}, not {}", counted(inputs, "channel"), shape_.inputs));
  }

  void set_normalization(const SampleStatistics& statistics, const SampleList& samples) {
    const ColumnScaling inputs = input_scaling(statistics, features_, rules_.horizon);
    Normalization& scaling = data_.normalization;
    if (!options_.normalize) {
      scaling = {ColumnScaling::identity(shape_.inputs), ColumnScaling::identity(target_cols())};
    } else if (options_.recipe) {
      scaling = options_.recipe->normalization;
    } else {
      scaling = {inputs, rules_.horizon > 0 ? change_scaling(samples, rules_) : statistics.targets.scaling()};
    }
    // A saved model has learnt of the inputs that varied for it, even if they are constant here.
    scaling.inputs.constant = inputs.constant;
    for (std::size_t col = 0; options_.recipe && col < inputs.constant.size(); ++col) {
      const std::vector<float>& then = options_.recipe->normalization.inputs.constant;
      if (then.empty() || std::isnan(then[col])) scaling.inputs.constant[col] = kMissing;
    }
    // A change in a constant input is just what an autoencoder is there to find.
    if (options_.rules_version == 1 || !options_.needs_targets) scaling.inputs.constant.clear();
    if (!options_.needs_targets) scaling.targets = scaling.inputs;
    if (std::ssize(scaling.targets.mean) != target_cols())
      fail_to_match(samples.set(), kSavedModel, "their targets differ");
  }

  void note_missing_targets(const Selection& rows) {
    const Rows& targets = rows.set->targets;
    Index all = 0;
    Index known = 0;
    for (const Selection::Part& part : rows.parts) {
      all += part.rows.length * targets.cols;
      known += count_known_targets(targets, part.rows.first, part.rows.length);
    }
    data_.notes.push_back(
        fmt::format("The training rows have {} of their {}. The loss is of those, and the other rows "
                    "still serve as inputs.",
                    known, counted(all, "target")));
  }

  ReadOptions validation_options(const DataFile& training) const {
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
    return read;
  }

  Selection read_validation(const DataFile& training) {
    DataFile file = read_data_file(*options_.valid, validation_options(training));
    match_targets(file.set, options_.train->string());
    FileRows valid = select(file);
    make_features(*valid.set, rules_, data_.notes);
    match_inputs(*valid.set, options_.train->string());
    return std::move(valid.rows);
  }

  SampleList add_validation(const Selection& rows, const SampleTable& table) {
    SampleList samples = samples_of(rows);
    const SampleStatistics statistics = measure_samples(rows, samples, shape_.target_per_step, fingerprint_);
    add(data_.notes, moved_constant_notes(rows, data_.normalization.inputs, features_));
    data_.valid = source_of(samples, statistics, table, std::nullopt);
    return samples;
  }

  void describe_split(const Selection& held, const SampleList& samples, Index training_samples, Index all_samples) {
    if (!options_.valid_from)
      return data_.descriptions.push_back("held out for validation: " + describe_samples(held, samples));
    const char* noun = read_.window > 0 ? "window" : "sequence";
    const Index astride = read_.window > 0 ? all_samples - training_samples - samples.size() : 0;
    data_.descriptions.push_back(fmt::format(
        "split at {}: {} for training, {} for validation{}", *options_.valid_from, counted(training_samples, noun),
        samples.size(), astride > 0 ? fmt::format(", and {} left out that have targets on both sides", astride) : ""));
  }

  SampleList samples_of(const Selection& selection) const {
    WindowTargets needed = shape_.target_per_step ? WindowTargets::all : WindowTargets::last;
    if (read_.masks_targets) needed = shape_.target_per_step ? WindowTargets::some : WindowTargets::some_of_last;
    if (rules_.horizon > 0) needed = WindowTargets::some;
    return {selection, read_.window, options_.needs_targets ? needed : WindowTargets::none, rules_.horizon};
  }

  // The selections are of one set.
  SampleTable table_of(const std::vector<Selection>& selections, const SampleStatistics& training) const {
    return make_sample_table(
        selections.front().set, options_.needs_targets ? BatchTargets::from_set : BatchTargets::inputs, shape_,
        data_.normalization, rules_,
        shape_.target_weights > 0 ? nse_weights(selections, training.targets, data_.normalization.targets)
                                  : std::vector<float>());
  }

  std::unique_ptr<StoredSource> source_of(const SampleList& samples, const SampleStatistics& statistics,
                                          const SampleTable& table, std::optional<RandomKey> shuffle) const {
    DataShape shape = shape_;
    shape.has_missing_targets = options_.needs_targets && statistics.has_missing_targets;
    return std::make_unique<StoredSource>(samples, shape, table, options_.batch, shuffle);
  }

  const DataOptions& options_;
  ReadOptions read_;
  SampleRules rules_;
  Features features_;
  DataShape shape_;
  Fingerprint fingerprint_;
  SequenceData data_;
};

}  // namespace

SequenceData load_files(const DataOptions& options) { return FileLoader(options).load(); }

}  // namespace lockstep
