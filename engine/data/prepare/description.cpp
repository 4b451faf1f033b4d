#include "engine/data/prepare/description.hpp"

#include <fmt/format.h>

#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {

SampleStatistics measure_samples(const Selection& selection, const SampleList& samples, bool target_per_step,
                                 Fingerprint& fingerprint) {
  const SequenceSet& set = *selection.set;
  SampleStatistics statistics{ColumnStatistics(set.inputs.cols),
                              ColumnStatistics(set.task == Task::regress ? set.targets.cols : 0)};
  const auto add = [&](const Rows& rows, Index first, Index count, ColumnStatistics& columns) {
    rows.for_each_piece(first, count, [&](Index /*row*/, std::span<const float> values) {
      fingerprint.add(std::as_bytes(values));
      if (columns.cols() > 0) columns.add(values);
    });
  };
  fingerprint.add(samples.window());
  for (const Selection::Part& part : selection.parts)
    add(set.inputs, part.rows.first, part.rows.length, statistics.inputs);
  samples.for_each_run([&](const RowRange& rows) {
    const bool each_row = set.targets_by_step && (target_per_step || samples.window() > 0);
    add(set.targets, each_row ? rows.first : set.target_row(rows), each_row ? rows.length : 1, statistics.targets);
  });
  return statistics;
}

std::vector<std::string> constant_column_notes(const SampleStatistics& statistics,
                                               const std::optional<TableColumns>& columns) {
  std::vector<std::string> names;
  for (Index col = 0; col < statistics.inputs.cols(); ++col) {
    if (statistics.inputs.is_constant(col))
      names.push_back(columns ? columns->inputs[col].name : std::to_string(col + 1));
  }
  std::vector<std::string> notes;
  if (!names.empty()) {
    notes.push_back(std::string("Constant, to the 7 digits that fp32 keeps: ") + (columns ? "" : "channel ") +
                    listed(names) + ".");
  }
  for (Index col = 0; col < statistics.targets.cols(); ++col) {
    if (!statistics.targets.is_constant(col)) continue;
    const std::string which = statistics.targets.cols() == 1 ? "The target" : "Target " + std::to_string(col + 1);
    notes.push_back(which + " is constant, to the 7 digits that fp32 keeps.");
    break;
  }
  return notes;
}

std::string describe_samples(const Selection& selection, const SampleList& samples) {
  if (samples.window() == 1) return counted(samples.size(), "row");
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
  if (samples.too_short() > 0) {
    const auto first = std::ranges::find_if(
        selection.parts, [&](const Selection::Part& part) { return part.rows.length < samples.window(); });
    file.notes.push_back(fmt::format("Left out, as shorter than the window of {}: {}, such as {}.", samples.window(),
                                     counted(samples.too_short(), "sequence"),
                                     set.origin_of(*first->whole, std::nullopt).name));
  }
  std::vector<std::string> lines{text};
  for (const std::string& detail : file.details) lines.push_back("  " + detail);
  return lines;
}

}  // namespace lockstep
