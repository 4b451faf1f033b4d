#include "engine/data/read/array_layout.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

[[noreturn]] void fail(const NpyArray& array, const std::string& problem) {
  throw InputError(fmt::format("{}: {}", array.path().string(), problem));
}

[[noreturn]] void fail_shape(const NpyArray& array, const std::string& problem) {
  fail(array, fmt::format("its shape is {}, {}", array.shape_text(), problem));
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
      fail(lengths, fmt::format("the length at index {} is {}, and {} has room for 1 to {} steps there{}", number,
                                length, name, room, steps > 0 ? axes_remedy() : ""));
    }
    sequences.push_back({number, used, static_cast<Index>(length)});
    used += steps > 0 ? steps : static_cast<Index>(length);
  }
  if (used != inputs.count()) {
    fail(lengths, fmt::format("the lengths add up to {}, but {} has {}", used, name, counted(inputs.count(), "row")));
  }
  return sequences;
}

void add_targets(SequenceSet& set, NpyArray targets, Index steps, const ReadOptions& options) {
  const bool is_label = targets.kind() == NpyArray::Kind::text || targets.kind() == NpyArray::Kind::boolean;
  set.task = options.task.value_or(is_label ? Task::classify : Task::regress);
  if (set.task == Task::regress && targets.kind() == NpyArray::Kind::text) fail(targets, "it holds text, not values");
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

}  // namespace

ArrayLayout lay_out_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  NpyArray inputs(path);
  const std::size_t axes = inputs.shape().size();
  if (inputs.kind() == NpyArray::Kind::text) fail(inputs, "it holds text, and inputs must be numbers");
  if (axes < 1 || axes > 3) fail_shape(inputs, "but sequences are (sequences, steps, channels)");
  std::optional<NpyArray> lengths;
  if (options.arrays.lengths) lengths.emplace(*options.arrays.lengths);
  if (lengths && lengths->shape().empty()) fail(*lengths, "it is one number, and should hold one for each sequence");

  const bool rows_are_steps = options.channels > 0 ? options.channels > 1 || inputs.shape().back() == 1
                              : lengths            ? lengths->size() != inputs.shape()[0]
                                                   : options.window > 0;
  const bool padded = axes == 3 || (axes == 2 && !rows_are_steps);
  ArrayLayout layout;
  const bool has_channels = axes == (padded ? 3 : 2);
  const bool swapped = has_channels && options.channels_first;
  layout.description =
      fmt::format("{} {}, read as ({}{})", inputs.dtype(), inputs.shape_text(), padded ? "sequences, " : "",
                  swapped        ? "channels, steps"
                  : has_channels ? "steps, channels"
                                 : "steps");
  SequenceSet& set = layout.set;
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
    fail(inputs, fmt::format("an array holds only the inputs; give the targets with {} FILE.npy",
                             options.array_settings.targets));
  }
  return layout;
}

}  // namespace lockstep
