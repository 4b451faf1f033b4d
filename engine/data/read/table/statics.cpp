#include "engine/data/read/table/statics.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/read/formats.hpp"
#include "engine/data/read/table/stages.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

// The same for 01013500 and for 1013500, which a spreadsheet makes of it.
std::string loose_key(std::string_view id) { return class_key(as_it_looks(id), false); }

// The separator and the header line that the user gave are those of the main table.
ReadOptions options_for_static_table(const ReadOptions& main) {
  ReadOptions options{.targets = TargetUse::ignored, .exact_labels = main.exact_labels, .missing = MissingPolicy::drop};
  options.table.missing_values = main.table.missing_values;
  options.table.categorical = main.table.categorical;
  options.table.decimal = main.table.decimal;
  options.forecasts = true;  // so that its gaps are left as they are
  return options;
}

std::vector<std::string> cells_of(SequenceSet& table, Index row) {
  std::vector<std::string> cells;
  for (const float value : table.inputs.held_rows(row, 1)) {
    const Channel& channel = table.channels[cells.size()];
    cells.push_back(std::isnan(value)     ? ""
                    : channel.categorical ? channel.categories[static_cast<Index>(value)]
                                          : fmt::to_string(value));
  }
  return cells;
}

void append_to_each_step(SequenceSet& set, Rows& by_sequence) {
  Rows wider{.cols = set.inputs.cols + by_sequence.cols};
  for (const RowRange& sequence : set.sequences) {
    require(sequence.first == wider.count(), "the sequences are still in the order of their rows");
    for (Index row = sequence.first; row <= sequence.last(); ++row) {
      wider.held.append(set.inputs.held_rows(row, 1));
      wider.held.append(by_sequence.held_rows(sequence.sequence, 1));
    }
  }
  set.inputs = std::move(wider);
}

}  // namespace

StaticTable::StaticTable(const ReadOptions& options) : options_(options) {
  if (!options.table.static_file) return;
  if (options.training_columns && options.training_columns->statics.columns.empty())
    throw InputError(fmt::format("the model was trained without {}, so leave it out", setting::kStatic));
  lines_.emplace(*options.table.static_file);
  layout_ = find_layout(*lines_, options_for_static_table(options), expected_names(options));
  for (const std::string& name : layout_.names) names_.insert(folded(name));
  names_.erase("");
}

std::string StaticTable::name() const { return lines_ ? lines_->path().string() : "the static table of training"; }

std::vector<std::string> StaticTable::own_among(const std::vector<std::string>& entries) const {
  std::vector<std::string> own;
  for (const std::string& entry : entries) {
    for (const std::string& name : names_.contains(folded(entry)) ? std::vector{entry} : split_list(entry)) {
      if (names_.contains(folded(name))) own.push_back(name);
    }
  }
  return own;
}

std::vector<std::string> StaticTable::id_columns(const SequenceSet& set, const TableColumns& main) const {
  const std::size_t parts = std::max<std::size_t>(main.id.size(), 1);
  std::vector<std::string> id = own_among(main.id.empty() ? options_.table.id : names_of(main.id));
  if (id.size() == parts) return id;
  // pandas and R write row numbers first, with no name.
  NameSet ids;
  for (Index each = 0; each < set.ids.size(); ++each) ids.insert(loose_key(set.ids[each]));
  const auto has_an_id_second = [&](const HeadRow& row) { return ids.contains(loose_key(row.cells[1].text)); };
  const bool has_row_numbers = layout_.names.size() > parts + 1 && layout_.names[0].empty() &&
                               !layout_.sample.empty() &&
                               ((layout_.sample[0].cells[0].text == "0" && !ids.contains("0")) ||
                                std::ranges::count_if(layout_.sample, has_an_id_second) >=
                                    std::min(std::ssize(ids), std::ssize(layout_.sample)));
  id.clear();
  for (std::size_t part = 1; part <= parts; ++part) id.push_back(std::to_string(part + (has_row_numbers ? 1 : 0)));
  return id;
}

StaticRows StaticTable::read_rows(const SequenceSet& set, const TableColumns& main, std::vector<std::string>& notes) {
  ReadOptions options = options_for_static_table(options_);
  options.table.header_line = layout_.names.empty() ? std::nullopt : std::optional(layout_.header_line);
  if (options_.training_columns) {
    const StaticRows& then = options_.training_columns->statics;
    options.training_columns = {
        .id = then.id, .inputs = then.columns, .has_header = then.has_header, .width = then.width};
  } else {
    options.table.id = id_columns(set, main);
    options.table.drop = own_among(options_.table.drop);
    options.table.categorical = own_among(options_.table.categorical);
  }
  DataFile table = read_tables(*lines_, {{lines_->path()}, lines_->path()}, options);
  const TableColumns& columns = *table.columns;
  if (columns.inputs.empty()) {
    throw InputError(fmt::format("{} has no column of numbers beside its ids; pass a column of text to {}", name(),
                                 setting::kCategorical));
  }
  notes.insert(notes.end(), table.notes.begin(), table.notes.end());

  StaticRows statics{columns.id, columns.inputs, columns.has_header, columns.width};
  for (const RowRange& rows : table.set.sequences) {
    const std::string_view id = table.set.ids[rows.sequence];
    const auto& cells = statics.by_id.emplace(id, cells_of(table.set, rows.first)).first->second;
    for (Index row = rows.first + 1; row <= rows.last(); ++row) {
      if (cells_of(table.set, row) == cells) continue;
      throw InputError(fmt::format("{}: the id {} has other values in line {}; {} takes one row for each id",
                                   table.set.file_and_line(table.set.place_of(rows, row)), excerpt(id),
                                   table.set.lines[table.set.place_of(rows, rows.first)], setting::kStatic));
    }
  }
  return statics;
}

std::vector<const std::vector<std::string>*> StaticTable::rows_of_ids(const SequenceSet& set, const StaticRows& statics,
                                                                      std::vector<std::string>& notes) const {
  std::multimap<std::string, decltype(statics.by_id)::const_iterator> by_key;
  std::vector<const std::vector<std::string>*> rows;
  for (Index number = 0; number < set.ids.size(); ++number) {
    const std::string_view id = set.ids[number];
    auto row = statics.by_id.find(id);
    if (row == statics.by_id.end()) {
      const bool is_first = by_key.empty();
      for (auto each = statics.by_id.begin(); is_first && each != statics.by_id.end(); ++each)
        by_key.emplace(loose_key(each->first), each);
      if (by_key.count(loose_key(id)) != 1) {
        throw InputError(fmt::format(
            "{} has no row for the id {} of {}; its ids, in {}, are such as {}. {}", name(), excerpt(id),
            set.path.string(), listed(names_of(statics.id)), excerpt(statics.by_id.begin()->first),
            lines_
                ? fmt::format("They are in its first column, unless it has one with the name given to {}", setting::kId)
                : fmt::format("Pass a table that has it to {}", setting::kStatic)));
      }
      row = by_key.find(loose_key(id))->second;
      if (is_first)
        notes.push_back(fmt::format("The id {} is matched to {} in {}.", excerpt(id), excerpt(row->first), name()));
    }
    rows.push_back(&row->second);
  }
  return rows;
}

bool StaticTable::join(SequenceSet& set, TableColumns& columns, std::vector<std::string>& notes) {
  StaticRows& statics = columns.statics;
  if (lines_) statics = read_rows(set, columns, notes);
  if (options_.training_columns) {
    const StaticRows& then = options_.training_columns->statics;
    if (!lines_) statics = then;
    statics.by_id.insert(then.by_id.begin(), then.by_id.end());
  }
  if (statics.columns.empty()) return false;
  if (statics.by_id.empty())
    throw InputError(
        fmt::format("the static table was too large to keep with the model; pass it to {}", setting::kStatic));
  if (set.inputs.cols + std::ssize(statics.columns) > kMostColumns)
    throw InputError(fmt::format("with {}, the inputs are over the limit of {}", name(), kMostColumns));

  const std::vector<const std::vector<std::string>*> rows = rows_of_ids(set, statics, notes);
  Rows values{.cols = std::ssize(statics.columns)};
  values.held.grow(std::ssize(rows) * values.cols);
  bool has_gaps = false;
  for (Index col = 0; col < values.cols; ++col) {
    const Column& column = statics.columns[col];
    Dictionary categories;
    for (Index id = 0; id < std::ssize(rows); ++id) {
      const std::string& cell = (*rows[id])[col];
      const float value = !column.categorical ? parse_number<float>(cell).value_or(kMissing)
                          : cell.empty()      ? kMissing
                                              : static_cast<float>(categories.number_of(cell));
      values.held[id * values.cols + col] = value;
      has_gaps = has_gaps || !std::isfinite(value);
      if (!has_gaps || options_.missing != MissingPolicy::error) continue;
      throw InputError(fmt::format("{}: column {} has no value for the id {}; leave the column out with {}, or {}",
                                   name(), excerpt(column.name), excerpt(set.ids[id]), setting::kDrop,
                                   missing_remedy("fill it in", "drop or zero")));
    }
    const bool is_taken = std::ranges::count(set.channels, column.name, &Channel::name) > 0;
    set.channels.push_back({column.name + (is_taken ? " (static)" : ""), ChannelRole::fixed, column.categorical});
    if (column.categorical)
      set.channels.back().categories = merge_spellings(values, col, categories.texts(), true).names;
  }
  append_to_each_step(set, values);
  return has_gaps;
}

void join_static_table(DataFile& file, const ReadOptions& options) {
  StaticTable(options).join(file.set, *file.columns, file.notes);
}

}  // namespace lockstep
