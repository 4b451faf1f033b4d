// Tables in which a row is a whole sequence, and each input column a step, as the UCR archive has them.
#include <fmt/format.h>

#include <cmath>

#include "engine/data/read/table/stages.hpp"

namespace lockstep {
namespace {

double number_in(const HeadCell& cell) { return cell.number().value_or(NAN); }

// A series changes less from one step to the next than it differs from another series.
bool runs_down_the_columns(const TableLayout& layout, const std::vector<Column>& inputs) {
  constexpr double kClearly = 4;
  double along = 0;
  double down = 0;
  for (std::size_t row = 1; row < layout.sample.size(); ++row) {
    const std::vector<HeadCell>& cells = layout.sample[row].cells;
    for (std::size_t input = 1; input < inputs.size(); ++input) {
      const double value = number_in(cells[inputs[input].position]);
      const double from_left = value - number_in(cells[inputs[input - 1].position]);
      const double from_above = value - number_in(layout.sample[row - 1].cells[inputs[input].position]);
      if (std::isnan(from_left + from_above)) continue;
      along += from_left * from_left;
      down += from_above * from_above;
    }
  }
  return along > kClearly * down;
}

bool has_archive_form(const TableLayout& layout, const TableColumns& columns, Task task) {
  constexpr std::size_t kLeastSteps = 8;
  return !columns.has_header && columns.id.empty() && task == Task::classify && columns.targets[0].position == 0 &&
         columns.inputs.size() >= kLeastSteps && !runs_down_the_columns(layout, columns.inputs);
}

// As in "t0,t1,t2", or with no names at all.
bool has_numbered_inputs(const TableColumns& columns) {
  constexpr std::size_t kLeastSteps = 4;
  const auto stem = [](const Column& column) { return column.name.substr(0, column.name.find_first_of("0123456789")); };
  const auto is_numbered = [&](const Column& column) {
    return stem(column) != column.name && stem(column) == stem(columns.inputs[0]);
  };
  return columns.inputs.size() >= kLeastSteps && std::ranges::all_of(columns.inputs, is_numbered);
}

}  // namespace

RowMeaning meaning_of_rows(const TableLayout& layout, const TableColumns& columns, Task task,
                           const ReadOptions& options) {
  const bool needs_steps = !columns.time.empty() || options.forecasts || options.table.static_file ||
                           std::ranges::any_of(columns.inputs, &Column::categorical);
  std::optional<bool> given = options.table.rows_are_sequences;
  if (!given && options.training_columns) given = options.training_columns->rows_are_sequences;
  if (given == true && needs_steps) {
    throw InputError(fmt::format("{} row-per-sequence does not go with {}, {}, {} or {}; save a row for each time step",
                                 setting::kLayout, setting::kTime, setting::kHorizon, setting::kStatic,
                                 setting::kCategorical));
  }
  if (given) return *given ? RowMeaning::sequences : RowMeaning::steps;
  if (needs_steps || options.has_first_rules() || options.window == 1 || columns.targets.empty())
    return RowMeaning::steps;
  if (has_archive_form(layout, columns, task))
    return options.window == 0 ? RowMeaning::likely_sequences : RowMeaning::doubtful_steps;
  return options.window == 0 && has_numbered_inputs(columns) ? RowMeaning::doubtful_steps : RowMeaning::steps;
}

void turn_rows_into_sequences(DataFile& file, const ScannedTable& table, const ReadOptions& options) {
  if (options.targets == TargetUse::required && options.missing == MissingPolicy::error &&
      !table.missing_target.empty())
    throw InputError(table.missing_target);
  SequenceSet& set = file.set;
  const Index steps = std::exchange(set.inputs.cols, 1);
  set.is_table = false;
  set.channels.clear();
  TextList ids;
  for (const std::uint32_t id : table.row_ids) ids.push_back(set.ids[id]);
  set.ids = std::move(ids);

  for (Index row = 0; row < set.lines.size(); ++row) {
    RowRange sequence{row, row * steps, length_without_padding(set.inputs.held_rows(row * steps, steps), 1)};
    if (options.may_drop_steps()) set.add_places(steps);
    const std::optional<Gap> gap = first_gap(set.inputs.held_rows(sequence.first, sequence.length), 1);
    if ((gap || sequence.length == 0) && options.missing == MissingPolicy::error) {
      throw InputError(fmt::format("{}: this sequence has no value at step {}; {}", set.file_and_line(row),
                                   gap ? gap->step + 1 : 1, missing_remedy()));
    }
    if (gap) repair_gaps(set, sequence, options.missing, false, options.fills_from_later);
    if (sequence.length == 0 ||
        (options.targets == TargetUse::required && first_gap(set.targets.held_rows(row, 1), 1))) {
      ++file.skipped;
      continue;
    }
    file.repaired += gap ? 1 : 0;
    set.sequences.push_back(sequence);
  }
  if (set.sequences.empty())
    throw InputError(fmt::format("{}: {} leaves no sequence", set.path.string(), setting::kMissing));
}

}  // namespace lockstep
