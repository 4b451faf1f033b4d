#include "engine/data/prepare/statistics.hpp"

#include "engine/data/text/words.hpp"

namespace lockstep {

SampleStatistics measure_samples(const Selection& selection, const SampleList& samples, bool target_per_step,
                                 Fingerprint& fingerprint) {
  const SequenceSet& set = *selection.set;
  SampleStatistics statistics{ColumnStatistics(set.inputs.cols),
                              ColumnStatistics(set.task == Task::regress ? set.targets.cols : 0)};
  std::vector<float> scratch;
  const auto add = [&](const Rows& rows, Index first, Index count, ColumnStatistics& columns) {
    rows.for_each_piece(first, count, scratch, [&](Index /*row*/, std::span<const float> values) {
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

}  // namespace lockstep
