#include <fmt/format.h>

#include <cmath>

#include "engine/data/read/table/stages.hpp"

namespace lockstep {
namespace {

struct TargetPattern {
  Rows by_sequence;             // the one value that each sequence has, or NaN
  std::optional<Index> change;  // the first row that differs from one above it in its sequence
  Index changed_col = 0;
  bool once_each = true;  // every sequence has its target in its first or its last row only
};

TargetPattern target_pattern(SequenceSet& set) {
  TargetPattern pattern{.by_sequence = {.cols = set.targets.cols}};
  for (const RowRange& sequence : set.sequences) {
    for (Index col = 0; col < set.targets.cols; ++col) {
      const auto at = [&](Index row) { return set.targets.held[row * set.targets.cols + col]; };
      float known = kMissing;
      Index count = 0;
      for (Index row = sequence.first; row <= sequence.last(); ++row) {
        if (std::isnan(at(row))) continue;
        if (count++ > 0 && at(row) != known) return {.change = row, .changed_col = col, .once_each = false};
        known = at(row);
      }
      pattern.once_each =
          pattern.once_each && count == 1 && (at(sequence.first) == known || at(sequence.last()) == known);
      pattern.by_sequence.held.push_back(known);
    }
  }
  return pattern;
}

// Targets that never change within an id become one target for each sequence.
void reduce_constant_targets(DataFile& file, const ScannedTable& table, const ReadOptions& options) {
  SequenceSet& set = file.set;
  TargetPattern pattern = options.window == 0 ? target_pattern(set) : TargetPattern{.once_each = false};
  if (options.targets == TargetUse::required && options.missing == MissingPolicy::error &&
      !table.missing_target.empty() && !pattern.once_each) {
    throw InputError(table.missing_target);
  }
  if (pattern.change) {
    file.target_change =
        fmt::format("{}: column {} changes within a sequence", set.file_and_line(set.place_of({}, *pattern.change)),
                    excerpt(file.columns->targets[pattern.changed_col].name));
  } else if (options.window == 0 && options.targets == TargetUse::required) {
    set.targets = std::move(pattern.by_sequence);
    set.targets_by_step = false;
  }
}

void repair_sequences(DataFile& file, const ReadOptions& options) {
  SequenceSet& set = file.set;
  const bool step_targets = set.targets_by_step && options.needs_every_step_target();
  const auto has_gap = [](Rows& rows, Index first, Index count) {
    return first_gap(rows.held_rows(first, count), rows.cols).has_value();
  };
  if (set.places.empty() && (step_targets || options.missing == MissingPolicy::drop))
    set.add_places(set.inputs.count());
  for (RowRange& sequence : set.sequences) {
    if (!set.targets_by_step && has_gap(set.targets, sequence.sequence, 1)) sequence.length = 0;
    if (has_gap(set.inputs, sequence.first, sequence.length) ||
        (step_targets && has_gap(set.targets, sequence.first, sequence.length))) {
      repair_gaps(set, sequence, options.missing, step_targets, options.fills_from_later);
      file.repaired += sequence.length > 0 ? 1 : 0;
    }
    if (options.masks_targets && options.targets == TargetUse::required && lacks_step_targets(set, sequence))
      sequence.length = 0;
  }
  file.skipped =
      static_cast<Index>(std::erase_if(set.sequences, [](const RowRange& each) { return each.length == 0; }));
}

}  // namespace

void finish_sequences(DataFile& file, const ScannedTable& table, const ReadOptions& options) {
  SequenceSet& set = file.set;
  set.targets_by_step = set.targets.cols > 0;
  if (options.forecasts) return;
  reduce_constant_targets(file, table, options);
  if (table.has_gaps) repair_sequences(file, options);
  if (!set.sequences.empty()) return;
  throw InputError(fmt::format("{}: {} leaves no sequence; if a column has no values, leave it out with {}",
                               set.path.string(), setting::kMissing, setting::kDrop));
}

}  // namespace lockstep
