#include "engine/data/read/table/head.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "engine/data/limits.hpp"
#include "engine/data/text/timestamps.hpp"

namespace lockstep {
namespace {

constexpr Index kMostHeadCells = 4 * kMostColumns;
constexpr Index kSampledRows = 200;  // with a number in them
constexpr std::array kSeparators{'\t', ';', '|', ',', ' '};

HeadRow split_row(std::string_view text, Dialect dialect, bool is_comment) {
  HeadRow row{.text = text, .is_comment = is_comment};
  if (is_comment) text.remove_prefix(std::min(text.find_first_not_of("# "), text.size()));
  for (Cells cells(text, dialect); !cells.done() && std::ssize(row.cells) <= kMostColumns + 1;) {
    const std::string_view cell = cells.take();
    row.cells.push_back({std::string(cell), kind_of(cell)});
  }
  return row;
}

char terminator_of(std::string_view text, char separator) {
  Index lines = 0;
  std::map<char, Index> ends;
  for (; !text.empty() && lines < kSampledRows; text.remove_prefix(text.find('\n') + 1)) {
    std::string_view line = without_empty_cells(text.substr(0, text.find('\n')), separator);
    if (line.starts_with("# ") || std::ranges::none_of(line, is_digit)) continue;
    if (line.ends_with('"')) line.remove_suffix(1);
    ++lines;
    ++ends[line.back()];
  }
  for (const char sign : {';', ',', '|'}) {
    if (2 * ends[sign] > lines) return sign;
  }
  return '\0';
}

// Excel's "sep=;".
std::optional<char> declared_separator(std::string_view text) {
  if (text.starts_with('"')) text.remove_prefix(1);
  const bool declared = text.size() > 5 && folded(text.substr(0, 4)) == "sep=" && (text[5] == '\n' || text[5] == '"');
  return declared && std::string_view(",;\t| ").find(text[4]) != std::string_view::npos ? std::optional(text[4])
                                                                                        : std::nullopt;
}

Index count_names(const Head& head, const NameSet& names) {
  Index most = 0;
  for (const HeadRow& row : head.rows) most = std::max(most, row.count_of(names));
  return most;
}

}  // namespace

CellContent kind_of(std::string_view cell) {
  if (cell.empty()) return CellContent::empty;
  if (parse_written_number(cell, '.') || parse_written_number(cell, ',')) return CellContent::number;
  if (marks_missing_number(cell)) return CellContent::missing;
  if (parse_boolean(cell)) return CellContent::boolean;
  const bool is_timestamp = parse_timestamp(cell, std::nullopt) || parse_timestamp(cell, DateOrder::day_first);
  return is_timestamp ? CellContent::timestamp : CellContent::text;
}

std::optional<double> HeadCell::number() const {
  return parse_written_number(text, text.find('.') != std::string::npos ? '.' : ',');
}

Index HeadRow::filled() const {
  return std::ranges::count_if(cells, [](const HeadCell& cell) { return cell.kind != CellContent::empty; });
}

Index HeadRow::count_of(const NameSet& names) const {
  return std::ranges::count_if(
      cells, [&](const HeadCell& cell) { return !cell.is_value() && names.contains(folded(cell.text)); });
}

Index HeadRow::extent() const {
  Index count = std::ssize(cells);
  while (count > 0 && cells[count - 1].kind == CellContent::empty) --count;
  return count;
}

bool is_empty_row(std::string_view row) {
  if (row.find_first_not_of(",;| \t\"") == std::string_view::npos) return true;
  return row.find_first_not_of(",;| \t\"-=+:") == std::string_view::npos &&
         (row.find("---") != std::string_view::npos || row.find("===") != std::string_view::npos);
}

bool is_comment_row(std::string_view row, Dialect dialect) {
  if (!row.starts_with('#') || !dialect.hash_starts_comments) return false;
  const std::string_view first = row.substr(0, row.find(dialect.separator));
  return !marks_missing_number(first) && (first != "#" || first == row || dialect.separator == ' ');
}

bool has_hash_ids(std::string_view text) {
  Index lines = 0;
  Index with_ids = 0;
  for (; !text.empty() && lines < kSampledRows; text.remove_prefix(text.find('\n') + 1), ++lines) {
    with_ids += text.size() > 1 && text[0] == '#' && is_digit(text[1]) ? 1 : 0;
  }
  return with_ids > 1 && 2 * with_ids > lines;
}

Head split_head(std::string_view text, Dialect dialect, Index most_rows) {
  if (dialect.may_have_terminator) dialect.terminator = terminator_of(text, dialect.separator);
  Head head{.dialect = dialect};
  std::map<Index, Index> digits_by_cells;
  Index line = 0;
  Index cells = 0;
  Index numeric_rows = 0;
  while (!text.empty() && numeric_rows < most_rows && cells < kMostHeadCells &&
         std::ssize(head.rows) < kMostTitleLines + most_rows) {
    const Index first_line = ++line;
    std::size_t end = text.find('\n');
    const bool is_comment = is_comment_row(text.substr(0, end), dialect);
    for (bool open = !is_comment && ends_within_quotes(text.substr(0, end), dialect);
         open && end + 1 < text.size() && line - first_line < kMostLinesInCell; ++line) {
      const std::size_t from = std::exchange(end, text.find('\n', end + 1));
      open = text.substr(from, end - from).find('"') == std::string_view::npos ||
             ends_within_quotes(text.substr(0, end), dialect);
    }
    const std::string_view row_text = text.substr(0, end);
    text.remove_prefix(end + 1);
    if (is_empty_row(trimmed(row_text))) continue;

    HeadRow& row = head.rows.emplace_back(split_row(row_text, dialect, is_comment));
    row.line = first_line;
    row.last_line = line;
    cells += std::ssize(row.cells);
    Index digits = 0;
    for (const HeadCell& cell : row.cells) {
      if (cell.is_value() && !is_comment) digits += std::max<Index>(std::ranges::count_if(cell.text, is_digit), 1);
    }
    if (digits > 0) digits_by_cells[std::ssize(row.cells)] += digits;
    numeric_rows += digits > 0 ? 1 : 0;
  }
  head.complete = text.empty();
  for (const auto& [count, digits] : digits_by_cells) {
    if (digits >= head.digits) std::tie(head.usual_cells, head.digits) = std::pair(count, digits);
  }
  return head;
}

Head split_head_of_text(std::string_view text, const NameSet& expected) {
  Head best;
  Index most_names = 0;
  for (const char separator : kSeparators) {
    Head head = split_head(text, Dialect{separator}, kSampledRows);
    const Index names = count_names(head, expected);
    if (names <= most_names) continue;
    const auto header = std::ranges::find(head.rows, names, [&](const HeadRow& row) { return row.count_of(expected); });
    head.usual_cells = std::ssize(header->cells);
    most_names = names;
    best = std::move(head);
  }
  return best;
}

Head split_head(std::string_view text, Dialect dialect, std::optional<char> separator, const NameSet& expected) {
  const auto split_at = [&](char sign, Index most_rows) {
    dialect.separator = sign;
    return split_head(text, dialect, most_rows);
  };
  if (!separator) separator = declared_separator(text);
  if (separator) return split_at(*separator, kMostTitleLines);

  // Where a file has one column, no separator splits it; a semicolon leaves decimal commas whole.
  char best = ';';
  std::pair<Index, double> best_score;
  for (const char candidate : kSeparators) {
    if (text.find(candidate) == std::string_view::npos) continue;
    const Head head = split_at(candidate, kSampledRows);
    if (head.usual_cells < 2) continue;
    // Spaces also find the digits in "Unit 7", so they must win clearly.
    const std::pair score{count_names(head, expected), static_cast<double>(head.digits) * (candidate == ' ' ? 0.6 : 1)};
    if (score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
  }
  return split_at(best, kMostTitleLines);
}

}  // namespace lockstep
