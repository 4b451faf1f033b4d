#include "engine/data/read/table/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "engine/data/limits.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

// Tells names from data by the columns in which most rows have numbers or dates.
class RowClassifier {
 public:
  explicit RowClassifier(const Head& head) : head_(head), numeric_(head.usual_cells) {
    std::vector<Index> lead(head.usual_cells);
    for (const HeadRow& row : head.rows) {
      if (!is_usual(row)) continue;
      for (Index col = 0; col < head.usual_cells; ++col) {
        lead[col] += row.cells[col].is_value() ? 2 : row.cells[col].kind == CellContent::text ? -1 : 0;
      }
      filled_ = std::max(filled_, row.filled());
    }
    for (Index col = 0; col < head.usual_cells; ++col) numeric_[col] = lead[col] > 0;
  }

  bool is_usual(const HeadRow& row) const {
    return !row.is_comment && std::ssize(row.cells) == head_.usual_cells &&
           std::ranges::any_of(row.cells, &HeadCell::is_value);
  }
  bool is_wide(const HeadRow& row) const {
    return row.is_comment ? row.filled() >= filled_ : 2 * row.filled() > filled_;
  }
  bool is_full_data(const HeadRow& row) const { return is_data(row) && row.filled() >= filled_; }
  bool is_data(const HeadRow& row) const {
    const auto [values, texts] = count(row);
    return !row.is_comment && values > 0 && values >= texts && (is_wide(row) || is_usual(row)) && !numbers_columns(row);
  }
  bool is_names(const HeadRow& row) const {
    const auto [values, texts] = count(row);
    return is_wide(row) && (texts > values || numbers_columns(row));
  }

  // A row of units has words where the numbers belong, and nothing in common with the row below.
  bool is_units(const HeadRow& row, const HeadRow& below) const {
    for (std::size_t col = 0; col < std::min(row.cells.size(), below.cells.size()); ++col) {
      if (row.cells[col].kind == CellContent::text && row.cells[col].text == below.cells[col].text) return false;
    }
    const auto is_dash = [](const HeadCell& cell) { return cell.text.empty() || cell.text == "-"; };
    return std::ranges::none_of(row.cells, &HeadCell::is_value) &&
           (count(row).second > 0 || std::ranges::all_of(row.cells, is_dash));
  }

 private:
  // Counts the values and the texts in the numeric columns.
  std::pair<Index, Index> count(const HeadRow& row) const {
    std::pair<Index, Index> counts;
    for (std::size_t col = 0; col < std::min(row.cells.size(), numeric_.size()); ++col) {
      counts.first += numeric_[col] && row.cells[col].is_value() ? 1 : 0;
      counts.second += numeric_[col] && row.cells[col].kind == CellContent::text ? 1 : 0;
    }
    return counts;
  }

  // Whether the row is 0, 1, 2, 3, ..., which pandas writes as the header of unnamed columns.
  bool numbers_columns(const HeadRow& row) const {
    constexpr Index kBeyondChance = 5;
    Index next = 0;
    for (const HeadCell& cell : row.cells) {
      if (cell.is_value() && cell.text != std::to_string(next++)) return false;
    }
    return next >= kBeyondChance && &row == &head_.rows.front();
  }

  const Head& head_;
  std::vector<bool> numeric_;
  Index filled_ = 0;
};

const HeadRow* row_with_names(const Head& head, const RowClassifier& classifier, const NameSet& expected) {
  const HeadRow* best = nullptr;
  std::pair<Index, Index> best_score;
  for (const HeadRow& row : head.rows) {
    const std::pair score{row.count_of(expected), row.filled()};
    if (score.first > 0 && classifier.is_wide(row) && score > best_score)
      std::tie(best, best_score) = std::pair(&row, score);
    if (score.first == 0 && classifier.is_full_data(row) && best != nullptr) break;
  }
  return best;
}

// Of the rows of words above the data, the names are those with most different words: units and groups repeat.
const HeadRow* row_like_names(const Head& head, const RowClassifier& classifier) {
  const HeadRow* best = nullptr;
  std::tuple<bool, bool, std::size_t> best_score;
  for (const HeadRow& row : head.rows) {
    if (classifier.is_full_data(row)) break;
    const bool is_title = std::ssize(row.cells) < head.usual_cells && !row.cells.empty() &&
                          row.cells[0].kind == CellContent::text &&
                          std::ranges::any_of(row.cells, &HeadCell::is_value);  // "Test rig 4", split at its spaces
    if (!classifier.is_names(row) || is_title) continue;
    std::set<std::string_view> words;
    for (const HeadCell& cell : row.cells) words.insert(cell.text);
    words.erase("");
    const std::tuple score{std::ssize(row.cells) == head.usual_cells, !row.is_comment, words.size()};
    const bool after_gap = best != nullptr && row.line > best->last_line + 1;
    if (score > best_score || (score == best_score && after_gap)) std::tie(best, best_score) = std::pair(&row, score);
  }
  return best;
}

// R and pandas write row numbers with no name above them.
bool has_unnamed_row_numbers(const TableLayout& layout, Index usual_cells) {
  if (std::ssize(layout.names) + 1 != usual_cells) return false;
  Index before = -1;
  return std::ranges::all_of(layout.sample, [&](const HeadRow& row) {
    const Index number = row.cells.empty() ? -1 : parse_number<Index>(row.cells.front().text).value_or(-1);
    return (layout.dialect.separator == ' ' || row.text.starts_with('"')) && number > std::exchange(before, number) &&
           row.extent() == usual_cells;
  });
}

void find_width(TableLayout& layout, Index usual_cells) {
  if (has_unnamed_row_numbers(layout, usual_cells)) layout.names.insert(layout.names.begin(), "");
  layout.width = layout.names.empty() ? usual_cells : std::ssize(layout.names);
  // Trailing separators make columns that have no name and no values.
  const auto is_unused = [&](Index col) {
    const auto has_value = [&](const HeadRow& row) {
      return col < std::ssize(row.cells) && !row.cells[col].text.empty();
    };
    if (layout.names.empty()) return std::ranges::none_of(layout.sample, has_value);
    return layout.names[col].empty() &&
           2 * std::ranges::count_if(layout.sample, has_value) <= std::ssize(layout.sample);
  };
  while (layout.width > 1 && is_unused(layout.width - 1)) --layout.width;
  if (!layout.names.empty()) layout.names.resize(layout.width);
}

// 0,1,2, or with pandas' index ,0,1,2.
bool counts_from_zero(const HeadRow& row, Index cells) {
  const Index first = row.cells.front().text.empty() ? 1 : 0;
  for (Index col = first; col < row.extent(); ++col) {
    if (row.cells[col].number() != static_cast<double>(col - first)) return false;
  }
  return row.extent() > first && std::ssize(row.cells) == cells;
}

// Whether a row of whole numbers could be one more of the rows below it.
bool is_like(const HeadRow& row, std::span<const HeadRow> below) {
  constexpr Index kEnoughRows = 3;
  const auto look_of = [](const HeadCell& cell) {
    return std::pair(cell.kind, parse_number<Index>(cell.text).has_value());
  };
  for (Index col = 0; col < row.extent(); ++col) {
    Index rows = 0;
    Index alike = 0;
    double least = INFINITY;
    double most = -INFINITY;
    const std::optional<double> own = row.cells[col].number();
    for (const HeadRow& other : below) {
      if (other.is_comment || other.cells.size() != row.cells.size()) continue;
      ++rows;
      const std::optional<double> number = other.cells[col].number();
      alike += look_of(other.cells[col]) == look_of(row.cells[col]) ? 1 : 0;
      least = std::min(least, number.value_or(least));
      most = std::max(most, number.value_or(most));
    }
    const double room = most - least + 1;
    const bool is_far = own && (*own < least - room || *own > most + room);
    if (rows >= kEnoughRows && (alike == 0 || is_far)) return false;
  }
  return true;
}

// A few columns that are numbered from 0 may be pandas' header, or data. Returns whether it is a header with names.
bool settle_numbered_row(std::vector<HeadRow>::iterator& row, Head& head, TableLayout& layout) {
  if (row == head.rows.end() || !counts_from_zero(*row, head.usual_cells)) return false;
  if (is_like(*row, {row + 1, head.rows.end()})) {
    layout.notes.emplace_back(row->line, fmt::format("read as data. If it only numbers the columns, pass {} {}.",
                                                     setting::kHeader, row->line));
    return false;
  }
  if (row->cells.front().text.empty()) return true;
  // As names, 1 and 2 would silently take the place of the columns' numbers.
  layout.notes.emplace_back(
      row->line, fmt::format("skipped, as pandas' header for columns without names. They go by their numbers "
                             "from 1. If it is data, pass {} 0.",
                             setting::kHeader));
  layout.header_text = row++->text;
  return false;
}

TableLayout layout_of(Head head, const ReadOptions& read, const NameSet& expected) {
  const TableOptions& options = read.table;
  const RowClassifier classifier(head);
  const HeadRow* header = nullptr;
  if (options.header_line) {
    const auto named = std::ranges::find(head.rows, *options.header_line, &HeadRow::line);
    if (named != head.rows.end()) header = &*named;
  } else {
    header = row_with_names(head, classifier, expected);
    if (header == nullptr) header = row_like_names(head, classifier);
  }

  TableLayout layout{.dialect = head.dialect};
  auto data = std::ranges::find_if(head.rows, [&](const HeadRow& row) {
    return classifier.is_data(row) || (options.header_line && classifier.is_usual(row));
  });
  if (header == nullptr && !options.header_line && !read.has_first_rules() && settle_numbered_row(data, head, layout))
    header = &*data;
  if (header != nullptr) {
    for (const HeadCell& cell : header->cells) layout.names.push_back(cell.text);
    layout.header_text = header->text;
    layout.header_line = header->line;
    data = head.rows.begin() + (header - head.rows.data()) + 1;
    for (; head.rows.end() - data > 1 && classifier.is_units(data[0], data[1]) &&
           data - head.rows.begin() <= header - head.rows.data() + 2;
         ++data) {
      if (!data->is_comment) layout.notes.assign({{data->line, "skipped, as a row of units."}});
    }
  }
  // The scanner tells whether these are comments, or the rows of an id such as #2.
  while (header == nullptr && data != head.rows.begin() && data[-1].is_comment &&
         std::ssize(data[-1].cells) == head.usual_cells && std::ranges::any_of(data[-1].cells, &HeadCell::is_value))
    --data;
  if (data != head.rows.end()) layout.first_line = data->line;
  for (; data != head.rows.end(); ++data) {
    const bool is_lone_text = head.usual_cells > 2 && data->filled() == 1 && !classifier.is_usual(*data);
    if (!data->is_comment && !is_lone_text && data->text != layout.header_text)
      layout.sample.push_back(std::move(*data));
  }
  find_width(layout, head.usual_cells);
  layout.sample_is_all = head.complete;
  return layout;
}

bool is_rectangular(const TableLayout& layout) {
  return layout.width > 1 && !layout.sample.empty() &&
         std::ranges::all_of(layout.sample, [&](const HeadRow& row) { return std::ssize(row.cells) == layout.width; });
}

// Whether, between tabs, a cell is really several: as "2000 01 01 12", or a whole row that has spaces for its tabs.
bool has_cells_between_spaces(const Head& head) {
  const auto is_several = [](const HeadCell& cell) {
    if (cell.kind != CellContent::text || cell.text.find(' ') == std::string::npos) return false;
    const std::string line = cell.text + '\n';
    Index values = 0;
    Index others = 0;
    for (Cells words(std::string_view(line).substr(0, cell.text.size()), Dialect{' '}); !words.done();)
      ++(kind_of(words.take()) == CellContent::text ? others : values);
    return values > others;
  };
  return head.dialect.separator == '\t' && std::ranges::any_of(head.rows, [&](const HeadRow& row) {
           return !row.is_comment && std::ranges::any_of(row.cells, is_several);
         });
}

// A table may have no number outside the rows that begin with "#", or with categories none at all.
Head head_of(std::string_view text, const ReadOptions& options, const NameSet& expected) {
  Dialect dialect{.hash_starts_comments = !has_hash_ids(text), .may_have_terminator = !options.has_first_rules()};
  Head head = split_head(text, dialect, options.table.separator, expected);
  if (head.digits > 0) return head;
  dialect.hash_starts_comments = false;
  const auto is_row = [](const HeadRow& row) { return row.is_comment && !row.text.starts_with("# "); };
  if (std::ranges::any_of(head.rows, is_row)) head = split_head(text, dialect, options.table.separator, expected);
  const bool has_categories =
      !options.table.categorical.empty() ||
      (options.training_columns && std::ranges::any_of(options.training_columns->inputs, &Column::categorical));
  if (head.digits > 0 || !has_categories) return head;
  Head of_text = split_head_of_text(text, expected);
  return of_text.rows.empty() ? head : of_text;
}

}  // namespace

TableLayout find_layout(TextLines& lines, const ReadOptions& read, const NameSet& expected) {
  const TableOptions& options = read.table;
  constexpr Index kEnoughLines = 16;
  std::string_view text = lines.ahead(kMebibyte / 4);
  while (!lines.all_ahead() && text.size() < kLongestLine / 8 && std::ranges::count(text, '\n') < kEnoughLines) {
    text = lines.ahead(2 * text.size());
  }
  Head head = head_of(text, read, expected);
  if (head.rows.empty()) lines.fail("the file is empty");
  for (const HeadRow& row : head.rows) {
    if (std::ssize(row.cells) <= kMostColumns + 1 && row.extent() <= kMostColumns) continue;
    lines.fail_at(row.line, fmt::format("this row is over the limit of {} columns; a table has a row for each time "
                                        "step, so save a row for each sequence as .ts or .npy",
                                        kMostColumns));
  }
  const bool has_rows = head.usual_cells > 0;
  const bool may_mix_blanks = !options.separator && !read.has_first_rules() && has_cells_between_spaces(head);
  TableLayout layout = layout_of(std::move(head), read, expected);
  const auto between_spaces = [&](bool wide_gaps, bool joins_clock) {
    const Dialect dialect{' ', wide_gaps, joins_clock, layout.dialect.hash_starts_comments, !read.has_first_rules()};
    return layout_of(split_head(text, dialect, kMostTitleLines), read, expected);
  };
  if (may_mix_blanks) {
    TableLayout other = between_spaces(false, false);
    if (is_rectangular(other) && other.names.empty() == layout.names.empty() &&
        other.sample.size() >= layout.sample.size() &&
        (other.width > layout.width || other.sample.size() > layout.sample.size() || !is_rectangular(layout))) {
      layout = std::move(other);
      layout.notes.emplace_back(
          layout.first_line,
          fmt::format("both tabs and spaces separate cells; for tabs alone, pass {} tab.", setting::kSeparator));
    }
  }
  // Between spaces, a cell may hold a space of its own.
  for (const bool wide_gaps : {true, false}) {
    if (layout.dialect.separator != ' ' || is_rectangular(layout)) break;
    TableLayout other = between_spaces(wide_gaps, !wide_gaps);
    if (is_rectangular(other)) layout = std::move(other);
  }
  if (options.header_line > 0 && layout.header_line == 0) {
    lines.fail_at(*options.header_line,
                  fmt::format("{} gives this line, but it is empty or not among the first", setting::kHeader));
  }
  if (!has_rows || layout.sample.empty()) {
    lines.fail(
        fmt::format("found no row of numbers{}; a table needs a row for each time step, with commas, "
                    "semicolons, tabs or spaces between its cells",
                    layout.sample_is_all && lines.all_ahead() ? "" : " near the top"));
  }
  if (const char sign = layout.dialect.terminator; sign != '\0')
    layout.notes.emplace_back(layout.first_line,
                              fmt::format("the \"{}\" that ends the rows is no part of their last cell.", sign));
  layout.sample_is_all = layout.sample_is_all && lines.all_ahead();
  // A row that is cut short is the reader's to report, so only as many cells are added as the rows already have.
  std::erase_if(layout.sample, [&](const HeadRow& row) { return 2 * std::ssize(row.cells) < layout.width; });
  for (HeadRow& row : layout.sample) row.cells.resize(layout.width);
  return layout;
}

}  // namespace lockstep
