#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/table/lookahead.hpp"
#include "engine/data/read/table/stages.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/parallel.hpp"

namespace lockstep {
namespace {

enum class Role : std::uint8_t { unused, input, category, target, label, id, time };

struct Slot {
  Role role = Role::unused;
  int index = 0;  // among the columns of that role
  const Column* column = nullptr;
  std::span<float> values;  // of this column and the adjacent ones that follow it in the row's inputs or targets
};

class Scanner {
 public:
  Scanner(const TableFile& file, const ReadOptions& options, TimeParser& times, ScannedTable& table)
      : lines_(file.lines),
        layout_(file.layout),
        options_(options),
        numbers_(file.numbers),
        times_(times),
        table_(table),
        marks_(options.table.missing_values),
        allows_gaps_(file.keeps_gaps || options.missing != MissingPolicy::error),
        slots_(layout_.width),
        inputs_(file.columns.inputs.size()),
        id_parts_(file.columns.id.size()),
        time_parts_(file.columns.time.size()),
        file_id_(file.id),
        id_changed_(file.id.has_value()) {
    const TableColumns& columns = file.columns;
    const auto assign = [&](Role role, const std::vector<Column>& some) {
      for (int i = 0; i < std::ssize(some); ++i)
        slots_[some[i].position] = {some[i].categorical ? Role::category : role, i, &some[i]};
    };
    assign(Role::input, columns.inputs);
    assign(Role::id, columns.id);
    assign(Role::time, columns.time);
    SequenceSet& set = table.set;
    if (options.targets != TargetUse::ignored && !columns.targets.empty()) {
      assign(set.task == Task::classify ? Role::label : Role::target, columns.targets);
      if (set.targets.cols == 0) {  // then the files before this one had none
        set.targets.cols = std::ssize(columns.targets);
        const Index count = set.lines.size() * set.targets.cols;
        std::fill_n(set.targets.held.grow(count), count, kMissing);
      }
    }
    targets_.assign(set.targets.cols, kMissing);
    join_adjacent_values();
    for (const HeadRow& row : layout_.sample) {
      first_cells_.number_of(row.cells.front().text);
      starts_with_text_ = starts_with_text_ || row.cells.front().kind == CellContent::text;
    }
    set.inputs.cols = std::ssize(inputs_) + (options.forecasts ? set.targets.cols : 0);
    set.add_file(lines_.path());
  }

  void scan() {
    std::vector<Index> widths(slots_.size());
    std::ranges::transform(slots_, widths.begin(), [](const Slot& slot) { return std::ssize(slot.values); });
    NumberLookahead lookahead(lines_, layout_.dialect, std::move(widths), parallel_threads());
    while (const std::optional<std::string_view> row = next_row()) {
      if (lines_.line() >= layout_.first_line && !is_skipped(*row)) read_row(*row, lookahead);
      lookahead.refill(numbers_.mark());
    }
  }

 private:
  void join_adjacent_values() {
    std::span<float> after;
    for (auto slot = slots_.rbegin(); slot != slots_.rend(); after = slot++->values) {
      if (slot->role != Role::input && slot->role != Role::target) continue;
      float* const own = &(slot->role == Role::input ? inputs_ : targets_)[slot->index];
      slot->values = {own, 1 + (after.data() == own + 1 ? after.size() : 0)};
    }
  }

  std::optional<std::string_view> next_row() {
    std::optional<std::string_view> row = lines_.next();
    bool open = row && !is_comment(*row) && ends_within_quotes(*row, layout_.dialect);
    for (Index count = 1; open; ++count) {
      const std::size_t before = row->size();
      row = lines_.extend();
      if (!row || count == kMostLinesInCell) lines_.fail(kOpenQuote);
      open = row->find('"', before) == std::string_view::npos || ends_within_quotes(*row, layout_.dialect);
    }
    return row;
  }

  bool is_comment(std::string_view row) const {
    if (options_.has_first_rules()) return is_comment_row(row, layout_.dialect);
    const bool looks_so = is_comment_row(row, layout_.dialect) || row.starts_with("# ");
    return looks_so && !has_shape_of_a_row(row);
  }

  // For a line that begins with "#".
  bool has_shape_of_a_row(std::string_view row) const {
    Cells cells(row, layout_.dialect);
    const std::string first(cells.take());
    if (table_.ids.find(first)) return true;
    if (!may_be_first_cell(first)) return false;
    Index values = 0;
    Index texts = 0;
    for (const Slot& slot : std::span(slots_).subspan(1)) {
      if (cells.done()) return false;
      const CellContent kind = kind_of(cells.take());
      if (slot.values.empty() && slot.role != Role::time) continue;
      values += kind == CellContent::number || kind == CellContent::boolean || kind == CellContent::timestamp ? 1 : 0;
      texts += kind == CellContent::text && slot.role != Role::time ? 1 : 0;
    }
    while (!cells.done()) {
      if (!cells.take().empty()) return false;
    }
    return values > texts;
  }

  // Where numbers or times belong, and before a space and a known id, a "#" has commented a row out.
  bool may_be_first_cell(std::string_view cell) const {
    const Role role = slots_.front().role;
    if (cell == "#") return false;
    if (cell.starts_with("# ")) {
      const std::string_view id = trimmed(cell.substr(1));
      return !layout_.dialect.hash_starts_comments ? role != Role::input
                                                   : role == Role::id && !table_.ids.find(id) && !first_cells_.find(id);
    }
    return role == Role::id || role == Role::label || role == Role::category ||
           (role == Role::unused && starts_with_text_);
  }

  // These are not data: an empty row, a comment, a repeated header, and a line of text or totals at the end.
  bool is_skipped(std::string_view row) {
    if (is_digit(row.front()) && row != layout_.header_text) return false;
    if (row.starts_with("\xef\xbb\xbf")) row.remove_prefix(3);
    if (is_empty_row(row) || row == layout_.header_text || is_comment(row)) return true;
    if (is_comment_row(row, layout_.dialect) && !std::exchange(has_hash_rows_, true))
      note("it begins with #, but has the shape of a row, so such lines are data. Remove them if they are not.");
    if (!lines_.near_end()) return false;
    Cells cells(row, layout_.dialect);
    std::string first;
    while (first.empty() && !cells.done()) first = cells.take();
    bool alone = layout_.width > 2 || is_prose_in_place_of_a_value(first);
    while (alone && !cells.done()) alone = cells.take().empty();
    constexpr std::array<std::string_view, 6> kSummaries{"total", "totals", "grand total", "sum", "mean", "average"};
    const bool is_total = std::ranges::count(kSummaries, folded(first)) > 0;
    if (!(alone || is_total) || is_time(first) || kind_of(first) != CellContent::text || table_.ids.find(first) ||
        table_.labels.find(first))
      return false;
    if (!std::exchange(has_footer_, true)) note("skipped, as a footer.");
    return true;
  }

  bool is_prose_in_place_of_a_value(std::string_view first) const {
    const Slot& slot = slots_.front();
    return (slot.role == Role::time || !slot.values.empty()) && !first.empty() && !is_digit(first.front()) &&
           (layout_.width > 1 || first.find(' ') != std::string_view::npos) && !marks_.has_word(first);
  }

  bool is_time(std::string_view first) const {
    return slots_.front().role == Role::time && parse_timestamp(first, std::nullopt, TimeForms::all);
  }

  void note(std::string_view remark) {
    table_.notes.push_back(fmt::format("{}:{}: {}", lines_.path().filename().string(), lines_.line(), remark));
  }

  void read_row(std::string_view row, NumberLookahead& lookahead) {
    Cells cells(row, layout_.dialect);
    has_id_and_time_ = true;
    time_is_number_ = false;
    for (auto slot = slots_.begin(); slot != slots_.end();) {
      const Index taken = slot->values.empty()
                              ? 0
                              : lookahead.take_numbers(cells, slot - slots_.begin(), numbers_.mark(), slot->values);
      if (taken == 0) read_cell(cells, *slot);
      slot += std::max<Index>(taken, 1);
    }
    Index count = layout_.width;
    for (Index col = count + 1; !cells.done(); ++col) count = cells.take().empty() ? count : col;
    if (count > layout_.width) fail_width(count);
    if (cells.open_quote()) lines_.fail(kOpenQuote);
    if (marks_.has_numbers()) blank_out_marked_numbers();
    if (has_id_and_time_) return store_row();
    ++table_.dropped_rows;
  }

  void read_cell(Cells& cells, const Slot& slot) {
    // Spreadsheets leave out the empty cells at a row's end. Between spaces, though, any cell may be the one left out.
    const bool may_end =
        slot.role == Role::unused || allows_gaps_ ||
        (options_.targets == TargetUse::optional && (slot.role == Role::target || slot.role == Role::label));
    if (cells.done() && (!may_end || layout_.dialect.separator == ' ')) fail_width(&slot - slots_.data());
    if (slot.role == Role::time && times_.takes_numbers() && !options_.keep_times) {
      time_is_number_ = cells.take_number(numbers_.mark() == ',' ? ',' : '.', time_);
      if (time_is_number_) return;
    }
    const std::string_view cell = cells.take();
    switch (slot.role) {
      case Role::unused: return;
      case Role::input: inputs_[slot.index] = read_value(cell, slot); return;
      case Role::category: inputs_[slot.index] = read_name(cell, slot, table_.categories[slot.index]); return;
      case Role::target: targets_[slot.index] = read_value(cell, slot); return;
      case Role::label: targets_[0] = read_name(cell, slot, table_.labels); return;
      case Role::id: return read_id(cell, slot);
      case Role::time:
        time_parts_[slot.index] = cell;
        if (cell.empty() || (!is_digit(cell.front()) && is_missing_number(cell))) leave_out_row(cell, slot);
    }
  }

  float read_value(std::string_view cell, const Slot& slot) {
    if (const std::optional<double> number = cell.empty() ? std::nullopt : numbers_.read(cell, *slot.column)) {
      if (std::abs(*number) <= std::numeric_limits<float>::max()) return static_cast<float>(*number);
      fail(slot, fmt::to_string(*number), ", which is beyond the range of fp32; rescale the column");
    }
    if (is_missing_number(cell)) return missing_value(cell, slot, marks_.has_word(cell));
    if (slot.role == Role::target && options_.targets == TargetUse::optional && !options_.forecasts)
      return missing_value(cell, slot, false);
    const std::string remedy =
        slot.role == Role::input
            ? fmt::format("leave the column out with {}, or pass it to {}", setting::kDrop, setting::kCategorical)
        : options_.forecasts ? "leave the cell empty"
                             : fmt::format("if the column holds classes, pass {} classify", setting::kTask);
    fail(slot, cell,
         fmt::format(", which is not a number; correct it, or {}. If it means that there is no value, pass it to {}",
                     remedy, setting::kMissingValue));
  }

  bool is_missing_number(std::string_view cell) const { return marks_missing_number(cell) || marks_.has_word(cell); }

  void blank_out_marked_numbers() {
    for (const Slot& slot : slots_) {
      if (slot.values.empty() || !marks_.has_number(slot.values.front())) continue;
      slot.values.front() = missing_value(fmt::to_string(slot.values.front()), slot, true);
    }
  }

  // A class or a category.
  float read_name(std::string_view cell, const Slot& slot, Dictionary& names) {
    if (const std::optional<std::uint32_t> number = names.find(cell)) return static_cast<float>(*number);
    const bool is_marked = marks_.has(cell);
    if (is_marked || (options_.exact_labels ? cell.empty() : marks_missing_name(cell)))
      return missing_value(cell, slot, is_marked);
    if (names.texts().size() == kMostColumns) {
      fail(slot, cell,
           slot.role == Role::label
               ? fmt::format(", which is over the limit of {} classes; is it the right {} and {}?", kMostColumns,
                             setting::kTarget, setting::kTask)
               : fmt::format(", which is over the limit of {} categories; is it the right column for {}?", kMostColumns,
                             setting::kCategorical));
    }
    return static_cast<float>(names.number_of(cell));
  }

  // `is_marked` if the user said that such a cell is missing.
  float missing_value(std::string_view cell, const Slot& slot, bool is_marked) {
    table_.has_gaps = true;
    const char* const meaning = is_marked ? ", a missing value" : "";
    if (slot.role == Role::input || slot.role == Role::category) {
      if (!allows_gaps_) fail(slot, cell, fmt::format("{}; {}", meaning, missing_remedy()));
    } else if (table_.missing_target.empty() && !(is_marked && options_.masks_targets)) {
      table_.missing_target = fmt::format("{}:{}: {}{}; {}", lines_.path().string(), lines_.line(), holding(slot, cell),
                                          meaning, missing_remedy("fill it in", "drop"));
    }
    return kMissing;
  }

  // An id that is only written where it changes, as in merged cells, is what "previous" fills in.
  void read_id(std::string_view cell, const Slot& slot) {
    std::string& part = id_parts_[slot.index];
    if (cell == part && !cell.empty()) return;
    if (cell.empty() ||
        (!is_digit(cell.front()) && ((marks_missing_name(cell) && folded(cell) != "na") || marks_.has_word(cell)))) {
      if (options_.missing != MissingPolicy::previous || part.empty()) leave_out_row(cell, slot);
      return;
    }
    part = cell;
    id_changed_ = true;
  }

  void leave_out_row(std::string_view cell, const Slot& slot) {
    if (options_.missing == MissingPolicy::error)
      fail(slot, cell, "; " + missing_remedy("fill it in", slot.role == Role::id ? "drop or previous" : "drop"));
    has_id_and_time_ = false;
  }

  const std::string& joined(const std::vector<std::string>& parts, char between) {
    if (parts.size() == 1) return parts.front();
    joined_.clear();
    for (const std::string& part : parts) joined_.append(joined_.empty() ? 0 : 1, between).append(part);
    return joined_;
  }

  void store_row() {
    SequenceSet& set = table_.set;
    if (set.lines.size() == kMostTableRows)
      lines_.fail(fmt::format("the table is over the limit of {} rows; save it as .npy", kMostTableRows));
    set.inputs.held.append(inputs_);
    if (options_.forecasts) set.inputs.held.append(targets_);
    set.targets.held.append(targets_);
    set.lines.push_back(lines_.line());
    if (std::exchange(id_changed_, false)) id_ = table_.ids.number_of(file_id_ ? *file_id_ : joined(id_parts_, '/'));
    if (file_id_ || !id_parts_.empty()) table_.row_ids.push_back(id_);
    if (time_parts_.empty()) return;
    if (!time_is_number_) {
      time_ = times_.read(time_parts_, numbers_.mark(), table_.times, lines_);
      if (options_.keep_times) set.times.push_back(joined(time_parts_, ' '));
    }
    table_.times.push_back(time_);
  }

  static std::string holding(const Slot& slot, std::string_view cell) {
    const std::string& name = slot.column->name;
    return fmt::format("{} {}", name.starts_with("column ") ? printable(name) : "column " + excerpt(name),
                       cell.empty() ? "is empty" : "holds " + excerpt(cell));
  }
  [[noreturn]] void fail(const Slot& slot, std::string_view cell, const std::string& more) const {
    lines_.fail(holding(slot, cell) + more);
  }
  [[noreturn]] void fail_width(Index cells) const {
    const std::string remedy =
        cells > layout_.width ? fmt::format("put a cell that holds the separator, such as 1,5, in quotes, or pass {}",
                                            setting::kSeparator)
        : layout_.dialect.separator == ' '
            ? "write NaN for a missing value, and put a cell that holds a space in quotes"
            : missing_remedy();
    const Column* lacking = cells < layout_.width ? slots_[cells].column : nullptr;
    lines_.fail(fmt::format(
        "this row has {}, but the table has {}{}; {}", counted(cells, "cell"), counted(layout_.width, "column"),
        lacking != nullptr ? fmt::format(", so {} has no value", excerpt(lacking->name)) : "", remedy));
  }

  static constexpr const char* kOpenQuote = "a quote opens here and is never closed; close it, or remove it";

  TextLines& lines_;
  const TableLayout& layout_;
  const ReadOptions& options_;
  NumberParser& numbers_;
  TimeParser& times_;
  ScannedTable& table_;
  MissingMarks marks_;
  bool allows_gaps_;
  std::vector<Slot> slots_;  // by position
  Dictionary first_cells_;   // of the first rows
  bool starts_with_text_ = false;
  bool has_footer_ = false;
  bool has_hash_rows_ = false;

  // These describe the current row.
  std::vector<float> inputs_;
  std::vector<float> targets_;
  std::vector<std::string> id_parts_;
  std::vector<std::string> time_parts_;
  const std::optional<std::string>& file_id_;
  std::string joined_;
  std::uint32_t id_ = 0;
  double time_ = 0;
  bool id_changed_;
  bool time_is_number_ = false;
  bool has_id_and_time_ = true;
};

}  // namespace

void scan_table(const TableFile& file, const ReadOptions& options, TimeParser& times, ScannedTable& table) {
  Scanner(file, options, times, table).scan();
}

}  // namespace lockstep
