#include "engine/data/read/table/cells.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }

bool fits_fp32(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

// Reads bare numbers for as long as each is followed at once by `separator`, and moves `first` past them. Nearly all of
// a table's time is spent here.
Index read_bare_numbers(const char*& first, const char* last, char separator, char mark, std::span<float> values) {
  const fast_float::parse_options options(fast_float::general, mark);
  const char* at = first;
  Index count = 0;
  for (; count < std::ssize(values) && at < last; ++count) {
    // The parser would branch on the sign, which in measured data no processor can predict.
    const int minus = *at == '-' ? 1 : 0;
    if (!is_digit(at[minus])) break;
    double size = 0;
    const auto [end, error] = fast_float::from_chars_advanced(at + minus, last, size, options);
    if (error != std::errc() || !fits_fp32(size) || (*end != separator && end != last)) break;
    values[count] = static_cast<float>(size) * static_cast<float>(1 - 2 * minus);
    at = end + 1;
  }
  first = at;
  return count;
}

}  // namespace

Index Cells::take_numbers(char mark, std::span<float> values) {
  Index count = 0;
  for (double value = 0; count < std::ssize(values); values[count++] = static_cast<float>(value)) {
    if (dialect_.separator != ' ')
      count += read_bare_numbers(at_, end_, dialect_.separator, mark != dialect_.separator ? mark : '\0',
                                 values.subspan(count));
    if (count == std::ssize(values) || !take_number(mark, value)) break;
  }
  return count;
}

[[gnu::flatten]] bool Cells::take_number(char mark, double& value) {
  if (done()) return false;
  const char* at = at_;
  while (*at == ' ') ++at;
  const bool quoted = *at == '"';
  const fast_float::parse_options options(fast_float::general, quoted || mark != dialect_.separator ? mark : '\0');
  const auto [end, error] = fast_float::from_chars_advanced(at + (quoted ? 1 : 0), end_, value, options);
  const bool fits = error == std::errc() && fits_fp32(value);
  at = quoted ? end + 1 : end;
  if (!fits || (quoted && *end != '"') || !ends_cell(at)) return false;
  pass_separator(at);
  return true;
}

void Cells::leave_out_terminator() {
  const std::string_view row = without_empty_cells({at_, end_}, dialect_.separator);
  if (row.ends_with(dialect_.terminator)) end_ = &row.back();
}

bool Cells::ends_cell(const char* at) const {
  if (at == end_) return true;
  if (dialect_.separator == ' ')
    return is_blank(*at) && (!dialect_.wide_gaps || *at == '\t' || at + 1 == end_ || is_blank(at[1]));
  while (*at != dialect_.separator && is_blank(*at)) ++at;
  return at == end_ || *at == dialect_.separator;
}

void Cells::pass_gap(const char* at) {
  while (is_blank(*at)) ++at;
  at_ = at == end_ ? end_ + 1 : at;
}

void Cells::pass_separator(const char* at) {
  if (dialect_.separator == ' ') return pass_gap(at);
  while (at != end_ && *at != dialect_.separator) ++at;
  at_ = at + 1;
}

const char* Cells::end_of_word(const char* at) const {
  while (!ends_cell(at)) ++at;
  return at;
}

std::string_view Cells::take() {
  if (done()) return {};
  const char* start = at_;
  while (*start == ' ') ++start;
  if (*start == '"') return take_quoted(start + 1);
  if (*start == '=' && start[1] == '"') return take_quoted(start + 2);  // how a spreadsheet is told to keep 007

  const char* end = dialect_.separator == ' ' ? end_of_word(start) : std::find(start, end_, dialect_.separator);
  pass_separator(end);
  if (dialect_.joins_clock && !done() &&
      std::string_view(start, end).find_first_of("-/.", 1) != std::string_view::npos) {
    const std::string_view next(at_, end_of_word(at_));
    if (is_digit(next.front()) && next.find(':') <= 2) pass_separator(end = next.end());
  }
  std::string_view cell = trimmed({start, end});
  if (cell.size() >= 2 && cell.front() == '\'' && cell.back() == '\'') cell = cell.substr(1, cell.size() - 2);
  return cell;
}

// A quote belongs to the text if it is doubled, has a backslash before it, or does not stand at the end of the cell.
std::string_view Cells::take_quoted(const char* at) {
  unquoted_.clear();
  for (; at != end_; ++at) {
    if (*at == '"' && at[1] != '"' && ends_cell(at + 1)) {
      pass_separator(at + 1);
      if (done() && unquoted_.ends_with(dialect_.terminator)) unquoted_.pop_back();  // a spreadsheet took it for text
      return trimmed(unquoted_);
    }
    if (at[1] == '"' && (*at == '"' || (*at == '\\' && !ends_cell(at + 2)))) ++at;
    unquoted_ += *at;
  }
  open_quote_ = true;
  at_ = end_ + 1;
  return unquoted_;
}

std::string_view without_empty_cells(std::string_view row, char separator) {
  while (!row.empty() && (row.back() == separator || is_blank(row.back()))) row.remove_suffix(1);
  return row;
}

bool ends_within_quotes(std::string_view row, Dialect dialect) {
  if (row.find('"') == std::string_view::npos || std::ranges::count(row, '"') % 2 == 0) return false;
  Cells cells(row, dialect);
  while (!cells.done()) cells.take();
  return cells.open_quote();
}

}  // namespace lockstep
