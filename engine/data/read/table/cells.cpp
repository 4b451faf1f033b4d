#include "engine/data/read/table/cells.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

namespace lockstep {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }

constexpr std::ptrdiff_t kShortNumberBytes = 10;

// Most cells hold a sign, a decimal mark and up to eight digits. This converts those digits at once, with no branch on
// their count, which reads a table about a fifth faster than fast_float does. It returns where the digits end, or null
// if there are none or too many, and it always reads kShortNumberBytes.
const char* scan_short_number(const char* at, char mark, float& value) {
  static constexpr std::array<double, 9> kPowersOfTen{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  const auto load = [](const char* from) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, sizeof word);
    return word ^ (kEachByte * '0');
  };
  const auto count_digits = [](std::uint64_t word) {
    return std::countr_zero((word | (word + kEachByte * (0x80 - 10))) & (kEachByte * 0x80)) >> 3;
  };
  const int minus = *at == '-' ? 1 : 0;
  at += minus;
  std::uint64_t word = load(at);
  const int whole = count_digits(word);
  int count = whole;
  if (whole < 8 && at[whole] == mark) {
    const std::uint64_t after_mark = ~std::uint64_t{0} << 8 * whole;
    word = (word & ~after_mark) | (load(++at) & after_mark);
    count = count_digits(word);
  }
  if (count == 0 || is_digit(at[count])) return nullptr;
  // Adjacent digits are combined into groups of two, four and eight.
  word <<= 64 - 8 * count;
  word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
  word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
  const auto digits = static_cast<std::int32_t>((word * (10'000ULL << 32 | 1)) >> 32);
  const auto magnitude = static_cast<float>(digits / kPowersOfTen[count - whole]);
  value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | static_cast<std::uint32_t>(minus) << 31);
  return at + count;
}

// Returns the end of the number, or null if there is none within the range of fp32. The sign is taken here without a
// branch, which the processor would mispredict for half of the cells.
const char* scan_number(const char* at, const char* end, char mark, double& value) {
  static constexpr std::array<double, 2> kSigns{1, -1};
  const int minus = *at == '-' ? 1 : 0;
  if (at[minus] == '-') return nullptr;
  const auto [next, error] =
      fast_float::from_chars_advanced(at + minus, end, value, fast_float::parse_options(fast_float::general, mark));
  const bool fits = error == std::errc() && value <= std::numeric_limits<float>::max();
  value *= kSigns[minus];
  return fits ? next : nullptr;
}

}  // namespace

[[gnu::flatten]] Index Cells::take_numbers(char mark, std::span<float> values) {
  const char separator = dialect_.separator;
  if (mark == separator || dialect_.wide_gaps) return 0;
  const char* at = at_;
  Index count = 0;
  for (; count < std::ssize(values) && end_ - at >= kShortNumberBytes; ++count) {
    const char* next = scan_short_number(at, mark, values[count]);
    if (double value = 0; next == nullptr || *next != separator) [[unlikely]] {
      next = scan_number(at, end_, mark, value);
      if (next == nullptr || *next != separator) break;
      values[count] = static_cast<float>(value);
    }
    at = next + 1;
    while (*at == ' ') ++at;
  }
  at_ = at;
  if (count > 0 && separator == ' ') pass_gap(at);
  return count;
}

[[gnu::flatten]] bool Cells::take_number(char mark, double& value) {
  if (done()) return false;
  const char* at = at_;
  while (*at == ' ') ++at;
  const bool quoted = *at == '"';
  at = scan_number(at + (quoted ? 1 : 0), end_, quoted || mark != dialect_.separator ? mark : '\0', value);
  if (at == nullptr || (quoted && *at++ != '"') || !ends_cell(at)) return false;
  pass_separator(at);
  return true;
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
      return trimmed(unquoted_);
    }
    if (at[1] == '"' && (*at == '"' || (*at == '\\' && !ends_cell(at + 2)))) ++at;
    unquoted_ += *at;
  }
  open_quote_ = true;
  at_ = end_ + 1;
  return unquoted_;
}

bool ends_within_quotes(std::string_view row, Dialect dialect) {
  if (row.find('"') == std::string_view::npos || std::ranges::count(row, '"') % 2 == 0) return false;
  Cells cells(row, dialect);
  while (!cells.done()) cells.take();
  return cells.open_quote();
}

}  // namespace lockstep
