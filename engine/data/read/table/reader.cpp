#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "engine/data/read/class_names.hpp"
#include "engine/data/read/table/stages.hpp"
#include "engine/io/plural.hpp"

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
  set.targets_by_step = set.targets.cols > 0;
  TargetPattern pattern = options.window == 0 ? target_pattern(set) : TargetPattern{.once_each = false};
  if (options.targets == TargetUse::required && options.missing == MissingPolicy::error &&
      !table.missing_target.empty() && !pattern.once_each) {
    throw InputError(table.missing_target);
  }
  if (pattern.change) {
    file.target_change = fmt::format("{}:{}: column {} changes within a sequence", set.path.string(),
                                     set.lines[set.place_of({}, *pattern.change)],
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
      repair_gaps(set, sequence, options.missing, step_targets);
      file.repaired += sequence.length > 0 ? 1 : 0;
    }
  }
  file.skipped =
      static_cast<Index>(std::erase_if(set.sequences, [](const RowRange& each) { return each.length == 0; }));
}

// Joined exports can have both 1 and 1.0 as ids, which would silently cut a sequence in two.
void check_id_spellings(const SequenceSet& set) {
  Dictionary stems;
  for (Index id = 0; id < set.ids.size(); ++id) {
    if (set.ids[id].ends_with(".0")) stems.number_of(set.ids[id].substr(0, set.ids[id].size() - 2));
  }
  for (Index id = 0; id < set.ids.size() && stems.texts().size() > 0; ++id) {
    if (!stems.find(set.ids[id]) || set.ids[id].find_first_not_of("0123456789") != std::string_view::npos) continue;
    throw InputError(fmt::format("{0}:{1}: column {2} has both {3} and {3}.0; write each id in one way",
                                 set.path.string(), set.lines[set.place_of({}, set.sequences[id].first)],
                                 excerpt(set.id_name), printable(set.ids[id])));
  }
}

std::string describe_columns(const TableColumns& columns, const std::vector<std::string>& ignored) {
  std::vector<std::string> parts;
  const auto add = [&](const std::string& role, const std::vector<std::string>& names) {
    if (!names.empty()) parts.push_back(fmt::format("{}: {}", role, listed(names)));
  };
  add("id", names_of(columns.id));
  add("time", names_of(columns.time));
  add(columns.targets.size() > 1 ? "targets" : "target", names_of(columns.targets));
  add(columns.inputs.size() > 1 ? "inputs" : "input", names_of(columns.inputs));
  add("ignored", ignored);
  return fmt::to_string(fmt::join(parts, "; "));
}

// Lists only what differs from a plain CSV file.
std::string describe_form(const TableLayout& layout, const ScannedTable& table, char mark, const TextLines& lines) {
  std::vector<std::string> parts;
  const auto add = [&](bool applies, const std::string& part) {
    if (applies) parts.push_back(part);
  };
  const char separator = layout.dialect.separator;
  add(!lines.encoding().empty(), lines.encoding());
  add(separator != ',' && layout.width > 1, separator == ';'    ? "semicolons"
                                            : separator == '\t' ? "tabs"
                                            : separator == ' '  ? "spaces"
                                                                : "bars");
  add(mark == ',', "decimal commas");
  add(layout.names.empty(), fmt::format("no header, data from line {}", layout.first_line));
  add(layout.header_line > 1, fmt::format("header on line {}", layout.header_line));
  add(table.interleaved, "interleaved ids");
  add(table.sorted, "rows put in time order");
  add(table.dropped_rows > 0, fmt::format("{} without an id or a time left out", counted(table.dropped_rows, "row")));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::vector<std::string> notes_on(const TableLayout& layout, const ColumnChoice& choice, const ScannedTable& table,
                                  const std::string& file) {
  std::vector<std::string> notes;
  if (!choice.unusable.empty()) {
    constexpr std::size_t kMostShown = 30;
    const std::span shown = std::span(choice.unusable).first(std::min(choice.unusable.size(), kMostShown));
    notes.push_back(fmt::format("{}: ignored {}. An id or a time needs {} or {}; {} leaves a column out quietly.", file,
                                fmt::join(shown, ", "), setting::kId, setting::kTime, setting::kDrop));
  }
  if (layout.units_line > 0)
    notes.push_back(fmt::format("{}:{}: skipped, as a row of units.", file, layout.units_line));
  if (table.footer_line > 0) notes.push_back(fmt::format("{}:{}: skipped, as a footer.", file, table.footer_line));
  if (table.repeated_time_line > 0) {
    notes.push_back(fmt::format("{}:{}: a time comes twice in one sequence. Each such row is a step of its own.", file,
                                table.repeated_time_line));
  }
  return notes;
}

}  // namespace

DataFile read_table(TextLines& lines, const ReadOptions& options) {
  TableLayout layout = find_layout(lines, options.table, expected_names(options));
  const ColumnChoice choice = choose_columns(layout, options, lines);
  const Task task = choose_task(layout, choice.columns, options, lines);
  NumberParser numbers(layout, choice.columns, options, lines);
  TimeParser times(options, lines);
  layout.sample.clear();  // it points into text that the scan moves

  ScannedTable table = scan_table(lines, layout, choice.columns, task, options, numbers, times);
  if (table.set.inputs.count() == 0) lines.fail("no row has both an id and a time");
  if (options.window == 1) table.times = {};  // the order of single rows means nothing
  group_rows(table, times, options.training_columns ? options.training_columns->dates : std::nullopt, lines);

  DataFile file{.set = std::move(table.set), .columns = choice.columns};
  if (numbers.mark() != '\0') file.columns->decimal = numbers.mark();
  file.columns->dates = times.order();
  SequenceSet& set = file.set;
  set.path = lines.path();
  set.task = task;
  set.is_table = true;
  set.id_name = fmt::to_string(fmt::join(names_of(choice.columns.id), "/"));
  check_id_spellings(set);
  file.notes = notes_on(layout, choice, table, set.path.filename().string());
  if (task == Task::classify) {
    if (const auto note = number_classes(set, table.labels, options.exact_labels)) file.notes.push_back(*note);
  }
  reduce_constant_targets(file, table, options);
  if (table.has_gaps || !table.missing_target.empty()) repair_sequences(file, options);
  if (set.sequences.empty()) {
    lines.fail(fmt::format("{} leaves no sequence; if a column has no values, leave it out with {}", setting::kMissing,
                           setting::kDrop));
  }

  if (!options.training_columns || !choice.ignored.empty()) {
    file.details.push_back(options.training_columns ? "ignored: " + listed(choice.ignored)
                                                    : describe_columns(choice.columns, choice.ignored));
  }
  const std::string form = describe_form(layout, table, numbers.mark(), lines);
  if (!form.empty()) file.details.push_back(form);
  return file;
}

}  // namespace lockstep
