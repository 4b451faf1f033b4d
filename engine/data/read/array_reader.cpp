// Reads, checks and repairs the sequences of .npy arrays. docs/data.md lists the shapes that are read.
#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/read/formats.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

[[noreturn]] void fail_shape(const NpyArray& array, const std::string& problem) {
  array.fail(fmt::format("its shape is {}, {}", array.shape_text(), problem));
}

std::string axes_remedy() { return fmt::format("; if its steps are its last axis, pass {}", setting::kChannelsFirst); }

// Padded sequences lie `steps` rows apart. With no `steps`, each follows the one before.
std::vector<RowRange> sequences_by(const NpyArray& lengths, const Rows& inputs, Index steps) {
  if (lengths.kind() == NpyArray::Kind::text || lengths.size() != lengths.shape().at(0)) {
    fail_shape(lengths, "but it should hold one whole number for each sequence");
  }
  const std::string name = inputs.mapped->path().string();
  if (steps > 0 && lengths.size() * steps != inputs.count()) {
    fail_shape(lengths, fmt::format("but {} has {}", name, counted(inputs.count() / steps, "sequence")));
  }
  std::vector<RowRange> sequences;
  Index used = 0;
  for (Index number = 0; number < lengths.size(); ++number) {
    const double length = lengths.number(number);
    const Index room = steps > 0 ? steps : inputs.count() - used;
    if (!(length >= 0 && length <= static_cast<double>(room) && length == std::floor(length))) {
      lengths.fail(fmt::format("the length at index {} is {}, and {} has room for 1 to {} steps there{}", number,
                               length, name, room, steps > 0 ? axes_remedy() : ""));
    }
    sequences.push_back({number, used, static_cast<Index>(length)});
    used += steps > 0 ? steps : static_cast<Index>(length);
  }
  if (used != inputs.count()) {
    lengths.fail(fmt::format("the lengths add up to {}, but {} has {}", used, name, counted(inputs.count(), "row")));
  }
  return sequences;
}

void add_targets(SequenceSet& set, NpyArray targets, Index steps, const ReadOptions& options) {
  const bool is_label = targets.kind() == NpyArray::Kind::text || targets.kind() == NpyArray::Kind::boolean;
  set.task = options.task.value_or(is_label ? Task::classify : Task::regress);
  if (set.task == Task::regress && targets.kind() == NpyArray::Kind::text) targets.fail("it holds text, not values");
  if (targets.shape().size() == 3 && options.channels_first) targets = targets.swap_axes(1, 2);

  const std::vector<Index>& shape = targets.shape();
  const Index sequences = std::ssize(set.sequences);
  const std::size_t axes = shape.size();
  if (steps > 0) {
    const bool wants_steps = axes == 3 || options.prefer_step_targets || set.task == Task::classify;
    set.targets_by_step =
        axes > 1 && shape[0] == sequences && shape[1] == steps && wants_steps && (steps > 1 || axes == 3);
  } else {
    set.targets_by_step = axes > 0 && shape[0] == set.inputs.count();
  }
  const std::size_t most_axes = steps > 0 && set.targets_by_step ? 3 : 2;
  if (axes == 0 || axes > most_axes || (!set.targets_by_step && shape[0] != sequences)) {
    fail_shape(targets, fmt::format("which gives no target to each of the {} of {}, nor to each of its steps{}",
                                    counted(sequences, "sequence"), set.path.string(),
                                    set.inputs.mapped->shape().size() == 2 && steps > 0
                                        ? fmt::format("; if its rows are steps, pass {}", setting::kWindow)
                                        : ""));
  }
  set.targets.cols = axes == most_axes ? shape.back() : 1;
  if (set.task == Task::classify && set.targets.cols > 1) {
    fail_shape(targets, "but a class is one number or text; if it is one-hot, save its argmax(-1)");
  }
  if (set.targets.cols > kMostColumns) fail_shape(targets, fmt::format("over the limit of {} targets", kMostColumns));
  set.targets.mapped = std::move(targets);
}

// Works out what the axes mean, and reads no elements but the lengths. Every array stays mapped, class labels too, and
// a sequence may be empty or end in padding.
DataFile lay_out_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  NpyArray inputs(path);
  const std::size_t axes = inputs.shape().size();
  if (inputs.kind() == NpyArray::Kind::text) inputs.fail("it holds text, and inputs must be numbers");
  if (axes < 1 || axes > 3) fail_shape(inputs, "but sequences are (sequences, steps, channels)");
  std::optional<NpyArray> lengths;
  if (options.arrays.lengths) lengths.emplace(*options.arrays.lengths);
  if (lengths && lengths->shape().empty()) lengths->fail("it is one number, and should hold one for each sequence");

  const bool rows_are_steps = options.channels > 0 ? options.channels > 1 || inputs.shape().back() == 1
                              : lengths            ? lengths->size() != inputs.shape()[0]
                                                   : options.window > 0;
  const bool padded = axes == 3 || (axes == 2 && !rows_are_steps);
  DataFile file;
  const bool has_channels = axes == (padded ? 3 : 2);
  const bool swapped = has_channels && options.channels_first;
  file.details.push_back(fmt::format("{} {}, read as ({}{})", inputs.dtype(), inputs.shape_text(),
                                     padded ? "sequences, " : "",
                                     swapped        ? "channels, steps"
                                     : has_channels ? "steps, channels"
                                                    : "steps"));
  SequenceSet& set = file.set;
  set.path = path;
  set.inputs.mapped = swapped ? inputs.swap_axes(axes - 2, axes - 1) : inputs;
  const std::vector<Index>& shape = set.inputs.mapped->shape();
  set.inputs.cols = has_channels ? shape.back() : 1;
  if (set.inputs.cols > kMostColumns) {
    fail_shape(inputs, fmt::format("over the limit of {} channels{}", kMostColumns, axes_remedy()));
  }

  const Index steps = padded ? shape[1] : 0;
  if (lengths) {
    set.sequences = sequences_by(*lengths, set.inputs, steps);
  } else {
    const Index length = padded ? steps : shape[0];
    for (Index number = 0; number * length < set.inputs.count(); ++number)
      set.sequences.push_back({number, number * length, length});
  }
  if (options.arrays.targets && options.targets != TargetUse::ignored) {
    add_targets(set, NpyArray(*options.arrays.targets), steps, options);
  } else if (options.targets == TargetUse::required) {
    inputs.fail(fmt::format("an array holds only the inputs; give the targets with {} FILE.npy",
                            options.array_settings.targets));
  }
  return file;
}

void trim_padding(const Rows& inputs, RowRange& sequence) {
  std::vector<float> scratch;
  for (Index piece = 1; sequence.length > 0; piece = std::min<Index>(2 * piece, 64)) {
    const Index rows = std::min(piece, sequence.length);
    const Index kept = length_without_padding(inputs.read(sequence.last() + 1 - rows, rows, scratch), inputs.cols);
    sequence.length -= rows - kept;
    if (kept > 0) return;
  }
}

// Only the labels of valid steps are read, because padding is often -1 or -100, which is no class.
void number_labels(DataFile& file, const MissingMarks& marks, const ReadOptions& options) {
  SequenceSet& set = file.set;
  const NpyArray array = *std::exchange(set.targets.mapped, std::nullopt);
  std::fill_n(set.targets.held.grow(array.size()), array.size(), kMissing);
  Dictionary labels;
  for (const RowRange& sequence : set.sequences) {
    const Index first = set.targets_by_step ? sequence.first : sequence.sequence;
    for (Index at = first; at < first + (set.targets_by_step ? sequence.length : 1); ++at) {
      const bool is_text = array.kind() == NpyArray::Kind::text;
      if (is_text ? array.text(at).empty() || marks.has(array.text(at))
                  : !std::isfinite(array.number(at)) || marks.has_number(static_cast<float>(array.number(at))))
        continue;
      const bool repeats = !is_text && at > first && array.number(at) == array.number(at - 1);
      set.targets.held[at] = repeats ? set.targets.held[at - 1] : static_cast<float>(labels.number_of(array.text(at)));
      if (labels.texts().size() <= kMostColumns) continue;
      array.fail(fmt::format("it is over the limit of {} classes; is it the right {}?", kMostColumns, setting::kTask));
    }
  }
  if (const auto note = number_classes(set, labels.texts(), options.exact_labels)) file.notes.push_back(*note);
}

std::optional<Gap> gap_in(const Rows& rows, Index first, Index count, const MissingMarks& marks) {
  std::optional<Gap> gap;
  std::vector<float> copy;
  rows.for_each_piece(first, count, [&](Index row, std::span<const float> values) {
    if (gap) return;
    if (marks.has_numbers()) {
      copy.assign(values.begin(), values.end());
      marks.blank_out(copy);
      values = copy;
    }
    gap = first_gap(values, rows.cols);
    if (gap) gap->step += row - first;
  });
  return gap;
}

// The numbers of classes are no values of the user's.
MissingMarks marks_of_targets(const SequenceSet& set, const MissingMarks& marks) {
  return set.task == Task::classify ? MissingMarks() : marks;
}

void repair_a_copy(SequenceSet& set, RowRange& sequence, const MissingMarks& marks, const ReadOptions& options) {
  std::vector<float> scratch;
  const auto hold = [&](Rows& rows, const MissingMarks& own) {
    const std::span<const float> values = rows.read(sequence.first, sequence.length, scratch);
    std::vector copy(values.begin(), values.end());  // they may be held rows, which growing moves
    own.blank_out(copy);
    std::ranges::replace_if(
        copy, [](float value) { return std::isinf(value); }, kMissing);
    rows.held.append(copy);
  };
  const Index first = set.inputs.count();
  hold(set.inputs, marks);
  if (set.targets_by_step) hold(set.targets, marks_of_targets(set, marks));
  set.add_places(sequence.length);
  sequence.first = first;
  repair_gaps(set, sequence, options.missing, set.targets_by_step && options.needs_every_step_target(),
              options.fills_from_later);
}

void check_sequence(DataFile& file, RowRange& sequence, const MissingMarks& marks, const ReadOptions& options) {
  SequenceSet& set = file.set;
  const auto reject = [&](const std::string& path, const std::string& problem, const std::string& remedy) {
    if (options.missing != MissingPolicy::error) return;
    throw InputError(fmt::format("{}: sequence {} (index {}) {}; {}", path, sequence.sequence + 1, sequence.sequence,
                                 problem, remedy));
  };
  if (sequence.length == 0) return reject(set.path.string(), "has no time step", missing_remedy("remove it", "drop"));
  const std::optional<Gap> gap = gap_in(set.inputs, sequence.first, sequence.length, marks);
  if (gap) {
    reject(set.path.string(),
           fmt::format("has no finite value in channel {} at step {}", gap->channel + 1, gap->step + 1),
           missing_remedy());
  }
  std::optional<Gap> target_gap;
  if (options.targets == TargetUse::required) {
    target_gap = gap_in(set.targets, set.targets_by_step ? sequence.first : sequence.sequence,
                        set.targets_by_step ? sequence.length : 1, marks_of_targets(set, marks));
  }
  const bool is_masked = options.masks_targets && set.targets_by_step;
  if (target_gap && !(is_masked && !options.table.missing_values.empty())) {
    reject(options.arrays.targets->string(),
           set.targets_by_step ? fmt::format("has no target at step {}", target_gap->step + 1) : "has no target",
           missing_remedy("fill it in", "drop"));
  }
  if (target_gap && !set.targets_by_step) {
    sequence.length = 0;
  } else if (gap || (target_gap && options.needs_every_step_target())) {
    repair_a_copy(set, sequence, marks, options);
    file.repaired += sequence.length > 0 ? 1 : 0;
  } else if (target_gap && set.task == Task::regress && (is_masked || marks.has_numbers())) {
    repair_a_copy(set, sequence, marks, options);  // so that each missing target is NaN
  }
  if (target_gap && is_masked && lacks_step_targets(set, sequence)) sequence.length = 0;
}

}  // namespace

DataFile read_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  DataFile file = lay_out_arrays(path, options);
  SequenceSet& set = file.set;
  if (!options.arrays.lengths) {
    for (RowRange& sequence : set.sequences) trim_padding(set.inputs, sequence);
  }
  const MissingMarks marks(options.table.missing_values);
  if (set.task == Task::classify) number_labels(file, marks, options);
  for (RowRange& sequence : set.sequences) check_sequence(file, sequence, marks, options);
  file.skipped =
      static_cast<Index>(std::erase_if(set.sequences, [](const RowRange& each) { return each.length == 0; }));
  if (set.sequences.empty())
    throw InputError(fmt::format("{}: {} leaves no sequence", path.string(), setting::kMissing));
  if (set.targets_by_step) file.target_change = options.arrays.targets->string() + ": there is a target for each step";
  return file;
}

}  // namespace lockstep
