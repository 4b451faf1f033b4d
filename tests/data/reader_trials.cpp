#include "tests/data/reader_trials.hpp"

#include <array>
#include <cmath>
#include <cstring>

#include "engine/data/prepare/description.hpp"
#include "engine/data/prepare/recipe.hpp"
#include "engine/data/prepare/statistics.hpp"
#include "engine/io/npy.hpp"
#include "engine/run/checkpoint.hpp"

namespace lockstep::testing {
namespace {

// Takes one choice out of `count`.
unsigned take(unsigned& choices, unsigned count) { return std::exchange(choices, choices / count) % count; }

ReadOptions options_from(unsigned& choices) {
  constexpr std::array<std::optional<Task>, 4> kTasks{std::nullopt, std::nullopt, Task::classify, Task::regress};
  constexpr std::array kUses{TargetUse::required, TargetUse::required, TargetUse::optional, TargetUse::ignored};
  ReadOptions options;
  options.missing = static_cast<MissingPolicy>(take(choices, 4));
  options.window = static_cast<int>(take(choices, 4));
  options.targets = kUses[take(choices, 4)];
  options.keep_times = options.targets == TargetUse::optional;
  options.task = kTasks[take(choices, 4)];
  options.exact_labels = take(choices, 2) == 1;
  return options;
}

void check_sample(const SampleList& samples, Index number, bool needs_target) {
  const SequenceSet& set = samples.set();
  const RowRange sample = samples[number];
  std::vector<float> scratch;
  require(sample.length > 0 && sample.first >= 0 && sample.last() < set.inputs.count(), "a sample has rows");
  require(!first_gap(set.inputs.read(sample.first, sample.length, scratch), set.inputs.cols), "inputs are finite");
  require(!samples.origin_of(number).id.empty(), "a sample has an id");
  if (set.times.size() > 0) require(set.place_of(sample, sample.last()) < set.times.size(), "a row has its time");
  require(!needs_target || set.targets.cols > 0, "there are targets");
  if (set.targets.cols == 0) return;

  require(set.target_row(sample) < set.targets.count(), "a sample has a row of targets");
  const bool each_step = set.targets_by_step && samples.window() == 0;
  for (const float target :
       set.targets.read(each_step ? sample.first : set.target_row(sample), each_step ? sample.length : 1, scratch)) {
    require(!needs_target || std::isfinite(target), "targets are finite");
    if (set.task != Task::classify || std::isnan(target)) continue;
    require(target >= 0 && target < static_cast<float>(set.classes.size()), "a label is a class");
  }
}

// Goes as far as a run does before its first step.
std::optional<TableColumns> read_and_check(const std::filesystem::path& path, const ReadOptions& options) {
  DataFile file = read_data_file(path, options);
  const Selection all = Selection::all_of(std::make_shared<SequenceSet>(std::move(file.set)));
  const bool needs_targets = options.targets == TargetUse::required;
  const SampleList samples(all, options.window, needs_targets ? WindowTargets::last : WindowTargets::none);
  for (Index number = 0; number < samples.size(); ++number) check_sample(samples, number, needs_targets);
  Fingerprint fingerprint;
  const ColumnScaling scaling = measure_samples(all, samples, false, fingerprint).inputs.scaling();
  require(!first_gap(scaling.mean, 1) && !first_gap(scaling.deviation, 1), "the normalisation is finite");
  require(!describe_file(file, all, samples).empty(), "what was read is said");
  return file.columns;
}

}  // namespace

std::filesystem::path ReaderTrials::write(const char* name, std::string_view bytes) const {
  std::filesystem::remove(folder_.path() / name);  // a file system may wait for the disk before it empties a file
  return folder_.write(name, std::string(bytes));
}

bool ReaderTrials::accepts(const std::function<void()>& read) const {
  try {
    read();
    return true;
  } catch (const InputError& error) {
    if (std::strstr(error.what(), folder_.path().c_str()) != nullptr) return false;
    throw std::logic_error(std::string("this error names no file: ") + error.what());
  }
}

bool ReaderTrials::table(std::string_view bytes, unsigned choices) const {
  ReadOptions options = options_from(choices);
  const bool by_name = take(choices, 2) == 0;
  if (take(choices, 2) == 0) options.table.id = {by_name ? "id" : "1"};
  if (take(choices, 2) == 0) options.table.time = {by_name ? "time" : "2"};
  options.table.target = {by_name ? "y" : "3"};
  switch (take(choices, 8)) {
    case 1: options.table.target.emplace_back("4"); break;
    case 2: options.table.time.emplace_back("4"); break;
    case 3: options.table.id.emplace_back("note"); break;
    case 4: options.table.header_line = take(choices, 2); break;
    case 5: options.table.dates = static_cast<DateOrder>(take(choices, 3)); break;
    case 6: options.table.decimal = ".,"[take(choices, 2)]; break;
    case 7: options.table.missing_values = {"7", "e99"}; break;
    default: break;
  }
  return accepts([&] {
    const std::filesystem::path path = write("table.csv", bytes);
    const std::optional<TableColumns> columns = read_and_check(path, options);
    if (!columns) return;
    // Again, as predict reads it: by what the model's file remembers.
    options.training_columns = rules_from_text(rules_to_text({.columns = columns})).columns;
    options.table = {};
    read_and_check(path, options);
  });
}

bool ReaderTrials::ts(std::string_view bytes, unsigned choices) const {
  return accepts([&] { read_and_check(write("sequences.ts", bytes), options_from(choices)); });
}

bool ReaderTrials::tsf(std::string_view bytes, unsigned /*choices*/) const {
  return accepts([&] {
    const SequenceSet set = read_data_file(write("series.tsf", bytes), {.keep_moments = true, .forecasts = true}).set;
    require(!set.sequences.empty() && set.ids.size() == std::ssize(set.sequences), "each series has an id");
    require(set.targets.count() == set.inputs.count() && set.lines.size() == set.inputs.count(),
            "each value has a line");
    for (const RowRange& series : set.sequences) {
      require(series.length > 0, "a series has values");
      for (Index row = series.first; row < series.last() && !set.moments.empty(); ++row)
        require(set.moment_of(row) < set.moment_of(row + 1), "the times of a series rise");
    }
  });
}

bool ReaderTrials::npy(std::string_view bytes, unsigned choices) const {
  ReadOptions options = options_from(choices);
  options.channels_first = take(choices, 2) == 1;
  options.prefer_step_targets = take(choices, 2) == 1;
  options.channels = take(choices, 4);
  const auto write_next = [&](const char* name) {
    const std::string_view array = bytes.substr(0, bytes.find(kNpyMagic, 1));
    bytes.remove_prefix(array.size());
    return write(name, array);
  };
  const std::filesystem::path inputs = write_next("inputs.npy");
  if (!bytes.empty()) options.arrays.targets = write_next("targets.npy");
  if (!bytes.empty()) options.arrays.lengths = write_next("lengths.npy");
  return accepts([&] { read_and_check(inputs, options); });
}

bool ReaderTrials::safetensors(std::string_view bytes, unsigned /*choices*/) const {
  TensorFile file;
  if (!accepts([&] { file = read_safetensors(write("model.safetensors", bytes)); })) return false;
  std::size_t values = 0;
  for (const auto& [name, tensor] : file.tensors) {
    std::size_t count = 1;
    for (const Index size : tensor.shape) count *= size;
    require(count == tensor.values.size(), "a tensor has the values that its shape says");
    values += count;
  }
  require(2 * values <= bytes.size(), "no more is allocated than the file holds");
  try {
    if (file.metadata.contains("data")) rules_from_text(file.metadata["data"]);
  } catch (const InputError&) {
    return false;  // its caller names the file
  }
  return true;
}

bool ReaderTrials::checkpoint(std::string_view bytes, unsigned choices) const {
  const std::filesystem::path path = write("checkpoint.safetensors", bytes);
  Checkpoint read;
  const bool accepted = accepts([&] {
    if (choices % 2 == 1) {
      TensorFile file = read_safetensors(path);
      file.metadata["checksum"] = checksum_of(file);
      write_safetensors(path, file);
    }
    read = read_checkpoint(path);
  });
  if (!accepted) return false;
  TensorFile packed = checkpoint_file(read);
  write_checkpoint(path, packed);
  const Checkpoint again = read_checkpoint(path);
  require(again.settings == read.settings && again.position.step == read.position.step &&
              again.weights.size() == read.weights.size(),
          "a checkpoint that was read can be written and read again");
  return true;
}

}  // namespace lockstep::testing
