#include "engine/data/prepare/description.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {

namespace {

std::string list_inputs(const std::vector<Index>& inputs, const Features& features) {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const Index input : inputs)
    names.push_back(features.names.empty() ? std::to_string(input + 1) : features.names[input]);
  return (features.names.empty() ? "channel " : "") + listed(names);
}

void note_left_out(DataFile& file, const Selection& selection, const SampleList& samples) {
  const SequenceSet& set = *selection.set;
  const auto is_short = [&](const Selection::Part& part) {
    return part.rows.length < samples.window() + samples.horizon();
  };
  if (const auto first = std::ranges::find_if(selection.parts, is_short); first != selection.parts.end()) {
    file.notes.push_back(
        fmt::format("Left out, as shorter than the window of {}{}: {}, such as {}.", samples.window(),
                    samples.horizon() > 0 ? fmt::format(" and the horizon of {}", samples.horizon()) : "",
                    counted(std::ranges::count_if(selection.parts, is_short), "sequence"),
                    set.origin_of(*first->whole, std::nullopt).name));
  }
  const LeftOut& left_out = samples.left_out();
  const std::string name = set.path.filename().string();
  const char* noun = samples.window() == 0 ? "sequence" : samples.window() + samples.horizon() == 1 ? "row" : "window";
  if (left_out.spanning_gaps > 0) {
    file.notes.push_back(fmt::format("{}: left out {} that would span a gap, such as that before {}.", name,
                                     counted(left_out.spanning_gaps, noun), left_out.first_gap));
  }
  if (left_out.without_targets > 0)
    file.notes.push_back(
        fmt::format("{}: left out {} without a target.", name, counted(left_out.without_targets, noun)));
}

}  // namespace

std::vector<std::string> constant_column_notes(const SampleStatistics& statistics, const Features& features) {
  std::vector<Index> inputs;
  for (Index col = 0; col < statistics.inputs.cols(); ++col) {
    if (statistics.inputs.is_constant(col) && !std::ranges::binary_search(features.bounded, col)) inputs.push_back(col);
  }
  std::vector<std::string> notes;
  if (!inputs.empty())
    notes.push_back("Constant, to the 7 digits that fp32 keeps: " + list_inputs(inputs, features) + ".");
  for (Index col = 0; col < statistics.targets.cols(); ++col) {
    if (!statistics.targets.is_constant(col)) continue;
    const std::string which = statistics.targets.cols() == 1 ? "The target" : "Target " + std::to_string(col + 1);
    notes.push_back(which + " is constant, to the 7 digits that fp32 keeps.");
    break;
  }
  return notes;
}

std::vector<std::string> moved_constant_notes(const Selection& selection, const ColumnScaling& inputs,
                                              const Features& features) {
  const Rows& rows = selection.set->inputs;
  std::vector<Index> unmoved;
  std::vector<Index> moved;
  for (Index col = 0; col < rows.cols && !inputs.constant.empty(); ++col) {
    if (!std::isnan(inputs.constant[col])) unmoved.push_back(col);
  }
  for (const Selection::Part& part : selection.parts) {
    if (unmoved.empty()) break;
    rows.for_each_piece(part.rows.first, part.rows.length, [&](Index /*row*/, std::span<const float> values) {
      std::erase_if(unmoved, [&](Index col) {
        Index at = col;
        while (at < std::ssize(values) && (values[at] == inputs.constant[col] || std::isnan(values[at])))
          at += rows.cols;
        if (at < std::ssize(values)) moved.push_back(col);
        return at < std::ssize(values);
      });
    });
  }
  if (moved.empty()) return {};
  std::ranges::sort(moved);
  return {
      fmt::format("{}: the model learnt nothing of what was constant in training, so it ignores that these have "
                  "other values here: {}.",
                  selection.set->path.filename().string(), list_inputs(moved, features))};
}

std::string describe_samples(const Selection& selection, const SampleList& samples) {
  if (samples.window() + samples.horizon() == 1) return counted(samples.size(), "row");
  const auto [shortest, longest] =
      std::ranges::minmax(selection.parts, {}, [](const Selection::Part& part) { return part.rows.length; });
  std::string text =
      fmt::format("{} of {}{}", counted(selection.parts.size(), "sequence"),
                  shortest.rows.length == longest.rows.length ? "" : fmt::format("{} to ", shortest.rows.length),
                  counted(longest.rows.length, "step"));
  if (samples.window() > 0) text += fmt::format(", {} of {}", counted(samples.size(), "window"), samples.window());
  return text;
}

std::vector<std::string> describe_file(DataFile& file, const Selection& selection, const SampleList& samples) {
  const SequenceSet& set = *selection.set;
  std::string text = fmt::format("{}: {}, {}", set.path.filename().string(), describe_samples(selection, samples),
                                 counted(set.inputs.cols, "channel"));
  if (set.targets.cols > 0) {
    text += ", " + (set.task == Task::classify ? counted(set.classes.size(), "class") : "regression");
    if (set.targets.cols > 1) text += fmt::format(" of {} targets", set.targets.cols);
    if (samples.window() == 0 && !file.target_change.empty()) text += ", a target at each step";
  }
  if (file.repaired + file.skipped > 0) {
    text += fmt::format("; missing values: {} repaired, {} left out", counted(file.repaired, "sequence"), file.skipped);
  }
  note_left_out(file, selection, samples);
  std::vector<std::string> lines{text};
  for (const std::string& detail : file.details) lines.push_back("  " + detail);
  return lines;
}

std::vector<std::string> describe_rules(const SampleRules& rules, Index inputs) {
  std::vector<std::string> lines;
  if (rules.horizon > 0) {
    lines.push_back(fmt::format("  forecast: {}{}, as changes from the last known value",
                                counted(rules.horizon, "step"), rules.spacing ? " of " + rules.spacing->text() : ""));
  }
  if (!rules.inputs.empty()) {
    const Index ahead = inputs - std::ssize(rules.inputs);
    lines.push_back(fmt::format("  the model's {}: {}{}", counted(inputs, "input"), listed(rules.inputs),
                                ahead > 0 ? fmt::format(", and {} known in advance", counted(ahead, "value")) : ""));
  }
  if (!rules.quantiles.empty()) lines.push_back(fmt::format("  quantiles: {}", fmt::join(rules.quantiles, ", ")));
  if (rules.quantiles.empty() && rules.loss != LossKind::mse)
    lines.push_back(fmt::format("  loss: {}", name_of(rules.loss)));
  return lines;
}

}  // namespace lockstep
