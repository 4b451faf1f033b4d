#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/data/read/table/stages.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

class ColumnChooser {
 public:
  ColumnChooser(const TableLayout& layout, const TextLines& lines, const NameSet& static_names)
      : layout_(layout), lines_(lines), static_names_(static_names), roles_(layout.width) {
    std::map<std::string, int> uses;
    for (Index col = 0; col < layout.width; ++col) {
      std::string name = is_named(col) ? layout.names[col] : fmt::format("column {}", col + 1);
      by_folded_name_[folded(name)].push_back(col);
      by_look_.emplace(folded(as_it_looks(name)), col);
      if (const int use = ++uses[name]; use > 1) name += fmt::format(" ({})", use);
      by_name_.emplace(name, col);
      names_.push_back(std::move(name));
    }
    choice_.columns = {.has_header = !layout.names.empty(), .width = layout.width};
  }

  ColumnChoice from_options(const ReadOptions& options) && {
    TableColumns& columns = choice_.columns;
    columns.id = take_all(setting::kId, options.table.id);
    columns.time = take_all(setting::kTime, options.table.time);
    columns.targets = take_all(setting::kTarget, options.table.target);
    if (columns.targets.empty() && options.targets == TargetUse::required) {
      fail(fmt::format("name the column to predict with {}; {}", setting::kTarget, available_columns()));
    }
    for (const Column& column : take_all(setting::kDrop, options.table.drop)) choice_.ignored.push_back(column.name);
    const std::vector<bool> known = among_inputs(setting::kKnown, options.table.known);
    const std::vector<bool> categorical = among_inputs(setting::kCategorical, options.table.categorical);
    for (Index col = 0; col < layout_.width; ++col) {
      if (!roles_[col].empty()) continue;
      if (const char* reason = known[col] || categorical[col] ? nullptr : why_unusable(col)) {
        choice_.ignored.push_back(names_[col]);
        choice_.unusable.push_back(fmt::format("{} ({})", printable(names_[col]), reason));
      } else {
        columns.inputs.push_back({names_[col], col, known[col], categorical[col]});
      }
    }
    if (columns.inputs.empty() && !options.forecasts && !options.table.static_file) {
      const std::string remedy = fmt::format(". To forecast the target from its own past, pass {} and {}",
                                             setting::kWindow, setting::kHorizon);
      fail(fmt::format("no column of numbers is left as an input; {}{}", available_columns(),
                       columns.targets.empty() ? "" : remedy));
    }
    return std::move(choice_);
  }

  ColumnChoice matching(const TableColumns& known, const ReadOptions& options, const std::string& other) && {
    TableColumns& columns = choice_.columns;
    const TableOptions& given = options.table;
    const bool by_name = known.has_header && columns.has_header;
    const bool lacks_targets = layout_.width == known.width - std::ssize(known.targets);
    if (!by_name && layout_.width != known.width && !lacks_targets) {
      fail(fmt::format("it has {}, and {} has {}; they are matched by position unless both have a header",
                       counted(layout_.width, "column"), other, known.width));
    }
    const auto match = [&](const char* role, const std::vector<Column>& wanted, std::optional<Setting> setting = {}) {
      std::vector<Column> found;
      for (const Column& column : wanted) {
        const auto is_before = [&](const Column& target) { return lacks_targets && target.position < column.position; };
        const std::optional<Index> col =
            by_name ? find(column.name) : column.position - std::ranges::count_if(known.targets, is_before);
        if (!col || *col >= layout_.width) {
          fail(fmt::format("it lacks the column {}, which is {} in {}; {}{}", excerpt(column.name), role, other,
                           available_columns(), setting ? fmt::format("; {} names another", *setting) : ""));
        }
        found.push_back({column.name, take(role, *col).position, column.known, column.categorical});
      }
      return found;
    };
    columns.id = given.id.empty() ? match("the id", known.id, setting::kId) : take_all(setting::kId, given.id);
    columns.time =
        given.time.empty() ? match("the time", known.time, setting::kTime) : take_all(setting::kTime, given.time);
    columns.inputs = match("an input", known.inputs);
    if (columns.inputs.empty() && !options.forecasts && known.statics.columns.empty() && !options.table.static_file)
      fail(fmt::format("{} has no input but the target's own past; pass {}", other, setting::kHorizon));
    const auto is_here = [&](const Column& column) { return by_name ? find(column.name).has_value() : !lacks_targets; };
    if (!given.target.empty()) {
      columns.targets = take_all(setting::kTarget, given.target);
    } else if (options.targets == TargetUse::required || options.forecasts ||
               std::ranges::all_of(known.targets, is_here)) {
      if (!by_name && lacks_targets && !known.targets.empty()) fail("it has too few columns to hold the target");
      columns.targets = match("a target", known.targets);
    }
    for (Index col = 0; col < layout_.width; ++col) {
      if (!roles_[col].empty()) continue;
      choice_.ignored.push_back(names_[col]);
      if (why_unusable(col) == nullptr) choice_.unmatched.push_back(names_[col]);
    }
    return std::move(choice_);
  }

 private:
  bool is_named(Index col) const { return !layout_.names.empty() && !layout_.names[col].empty(); }

  std::optional<Index> find(const std::string& name) const {
    if (const auto same = by_name_.find(name); same != by_name_.end()) return same->second;
    const auto alike = by_folded_name_.find(folded(name));
    if (alike == by_folded_name_.end()) {
      const auto same_look = by_look_.find(folded(as_it_looks(name)));
      return same_look == by_look_.end() ? std::nullopt : std::optional(same_look->second);
    }
    if (alike->second.size() > 1) fail_twice(name, alike->second);
    return alike->second.front();
  }

  void check_unused(const std::string& role, Index col) const {
    if (roles_[col].empty()) return;
    fail(fmt::format("the column {} is both {} and {}; give it one role", excerpt(names_[col]), roles_[col], role));
  }

  Column take(const std::string& role, Index col) {
    check_unused(role, col);
    roles_[col] = role;
    return {names_[col], col};
  }

  std::vector<Index> find_all(Setting setting, const std::vector<std::string>& entries) const {
    const auto is_static = [&](const std::string& name) {
      return setting != setting::kTime && setting != setting::kTarget && static_names_.contains(folded(name)) &&
             !find(name);
    };
    std::vector<Index> cols;
    for (const std::string& entry : entries) {
      for (const std::string& name : find(entry) || is_static(entry) ? std::vector{entry} : split_list(entry)) {
        if (is_static(name)) continue;
        const Index col = find(name).value_or(std::max<Index>(parse_number<Index>(name).value_or(0), 0) - 1);
        if (col < 0 || col >= layout_.width) {
          fail(fmt::format("{} gives the column {}, which is not there; {}", setting, excerpt(name),
                           available_columns()));
        }
        if (by_name_.contains(name + " (2)")) fail_twice(name, {col, by_name_.at(name + " (2)")});
        cols.push_back(col);
      }
    }
    return cols;
  }

  std::vector<Column> take_all(Setting setting, const std::vector<std::string>& entries) {
    std::vector<Column> columns;
    for (const Index col : find_all(setting, entries)) columns.push_back(take(fmt::to_string(setting), col));
    return columns;
  }

  std::vector<bool> among_inputs(Setting setting, const std::vector<std::string>& entries) const {
    std::vector<bool> named(layout_.width);
    for (const Index col : find_all(setting, entries)) {
      check_unused(fmt::to_string(setting), col);
      named[col] = true;
    }
    return named;
  }

  // Returns null if the column has a number, or might have. A column of "5 kg" must not be left out with only a note.
  const char* why_unusable(Index col) const {
    if (!layout_.names.empty() && (!is_named(col) || names_[col] == "Unnamed: 0")) return "no name";
    Index timestamps = 0;
    Index periods = 0;
    Index texts = 0;
    Index quantities = 0;
    for (const HeadRow& row : layout_.sample) {
      const HeadCell& cell = row.cells[col];
      if (cell.kind == CellContent::number || cell.kind == CellContent::boolean) return nullptr;
      timestamps += cell.kind == CellContent::timestamp ? 1 : 0;
      periods += cell.kind == CellContent::text && parse_timestamp(cell.text, std::nullopt, TimeForms::all) ? 1 : 0;
      texts += cell.kind == CellContent::text ? 1 : 0;
      const std::size_t start = cell.text.find_first_not_of("+-<>");
      quantities += cell.kind == CellContent::text && start != std::string::npos && is_digit(cell.text[start]) ? 1 : 0;
    }
    if (timestamps > 0 || (periods > 0 && periods == texts)) return "dates or times";
    if (texts > 0) return quantities == texts ? nullptr : "text";
    return layout_.sample_is_all && !layout_.sample.empty() ? "empty" : nullptr;
  }

  std::string available_columns() const {
    if (!layout_.names.empty()) return fmt::format("its columns are {}", listed(names_));
    return fmt::format("no header was found, so its columns go by their numbers, 1 to {} (if it has one, pass {} LINE)",
                       layout_.width, setting::kHeader);
  }

  [[noreturn]] void fail_twice(const std::string& name, const std::vector<Index>& cols) const {
    fail(fmt::format("columns {} and {} are both called {}; rename one, or give its number", cols[0] + 1, cols[1] + 1,
                     excerpt(name)));
  }
  [[noreturn]] void fail(const std::string& message) const {
    lines_.fail_at(layout_.names.empty() ? layout_.first_line : layout_.header_line, message);
  }

  const TableLayout& layout_;
  const TextLines& lines_;
  const NameSet& static_names_;
  std::vector<std::string> names_;  // made unique
  std::map<std::string, Index> by_name_;
  std::map<std::string, std::vector<Index>> by_folded_name_;
  std::map<std::string, Index> by_look_;
  std::vector<std::string> roles_;  // by column, for messages
  ColumnChoice choice_;
};

}  // namespace

NameSet expected_names(const ReadOptions& options) {
  NameSet names;
  for (const auto* entries : {&options.table.id, &options.table.time, &options.table.target, &options.table.drop,
                              &options.table.known, &options.table.categorical}) {
    for (const std::string& entry : *entries) {
      names.insert(folded(entry));
      for (const std::string& name : split_list(entry)) names.insert(folded(name));
    }
  }
  if (options.training_columns && options.training_columns->has_header) {
    for (const auto* columns : {&options.training_columns->id, &options.training_columns->time,
                                &options.training_columns->targets, &options.training_columns->inputs}) {
      for (const Column& column : *columns) names.insert(folded(column.name));
    }
  }
  names.erase("");
  return names;
}

ColumnChoice choose_columns(const TableLayout& layout, const ReadOptions& options, const TextLines& lines,
                            const NameSet& static_names, const std::string& other) {
  ColumnChooser chooser(layout, lines, static_names);
  return options.training_columns ? std::move(chooser).matching(*options.training_columns, options, other)
                                  : std::move(chooser).from_options(options);
}

Task choose_task(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                 const TextLines& lines) {
  // A column of numbers with a typing error in it must not become a hundred classes, so a mix fails as numbers.
  const auto is_text = [&](const Column& column) {
    const auto has = [&](CellContent kind) {
      return std::ranges::any_of(layout.sample,
                                 [&](const HeadRow& row) { return row.cells[column.position].kind == kind; });
    };
    return !has(CellContent::number) && (has(CellContent::text) || has(CellContent::boolean));
  };
  if (options.targets == TargetUse::ignored) return Task::regress;
  const Task task =
      options.task.value_or(std::ranges::any_of(columns.targets, is_text) ? Task::classify : Task::regress);
  if (task == Task::classify && options.forecasts) {
    lines.fail_at(layout.first_line, fmt::format("{} forecasts values, but the target {} holds classes",
                                                 setting::kHorizon, listed(names_of(columns.targets))));
  }
  if (task == Task::classify && columns.targets.size() > 1) {
    lines.fail_at(layout.first_line, fmt::format("a model predicts one column of classes, or any number of columns of "
                                                 "values; of {}, give {} one",
                                                 listed(names_of(columns.targets)), setting::kTarget));
  }
  return task;
}

}  // namespace lockstep
