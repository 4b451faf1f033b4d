#include "engine/data/text/numbers.hpp"

#include <algorithm>
#include <cmath>

#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::size_t kLongestWord = 9;

// No prefix or suffix holds a digit, and most cells have one at either end.
bool strip_prefix(std::string_view& text, Words prefixes) {
  if (text.empty() || is_digit(text.front())) return false;
  const auto* found = std::ranges::find_if(prefixes, [&](std::string_view each) { return text.starts_with(each); });
  if (found != prefixes.end()) text.remove_prefix(found->size());
  return found != prefixes.end();
}

bool strip_suffix(std::string_view& text, Words suffixes) {
  if (text.empty() || is_digit(text.back())) return false;
  const auto* found = std::ranges::find_if(suffixes, [&](std::string_view each) { return text.ends_with(each); });
  if (found != suffixes.end()) text = trimmed(text.substr(0, text.size() - found->size()));
  return found != suffixes.end();
}

bool is_among(std::string_view text, Words words) {
  return text.size() <= kLongestWord && std::ranges::find(words, folded(text)) != words.end();
}

// Moves the digits before the decimal mark to `plain`. False if they are grouped in any way but by threes.
bool take_whole_part(std::string_view& text, char mark, std::string& plain) {
  for (bool first = true;; first = false) {
    const std::size_t count = std::ranges::find_if_not(text, is_digit) - text.begin();
    plain += text.substr(0, count);
    text.remove_prefix(count);
    if (!first && count != 3) return false;
    if (!strip_prefix(text, {mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"})) return true;
    if (count == 0 || count > 3 || plain.front() == '0') return false;
  }
}

}  // namespace

std::optional<double> parse_written_number(std::string_view text, char mark) {
  std::string narrow;
  if (text.find("\xef\xbc") != std::string_view::npos) text = narrow = folded(text);  // full-width digits
  const bool bracketed = text.size() > 2 && text.front() == '(' && text.back() == ')';
  if (bracketed) text = text.substr(1, text.size() - 2);
  const Words currencies{"$", "\u20ac", "\u00a3", "\u00a5"};
  const bool priced = strip_prefix(text, currencies) || strip_suffix(text, currencies);
  const bool negative = bracketed || strip_prefix(text, {"-", "\u2212", "\u2013"}) || strip_suffix(text, {"-"});
  if (!negative) strip_prefix(text, {"+"});
  if (priced || strip_prefix(text, currencies)) text = trimmed(text);
  const bool percent = strip_suffix(text, {"%"});
  if (text.empty() || !(is_digit(text.front()) || text.front() == mark) || text.back() == ',') return std::nullopt;

  std::string plain;
  if (!take_whole_part(text, mark, plain)) return std::nullopt;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '.' && mark != '.') return std::nullopt;
    const bool fortran = (c == 'D' || c == 'd') && text.find_first_of("+-") == at + 1;
    plain += c == mark ? '.' : fortran ? 'e' : c;
  }
  const std::optional<double> number = parse_number<double>(plain);
  if (!number || !std::isfinite(*number)) return std::nullopt;
  return (negative ? -*number : *number) / (percent ? 100 : 1);
}

std::optional<bool> parse_boolean(std::string_view text) {
  if (is_among(text, {"true", "yes"})) return true;
  return is_among(text, {"false", "no"}) ? std::optional(false) : std::nullopt;
}

bool marks_missing_name(std::string_view text) {
  return is_among(text, {"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n"});
}

bool marks_missing_number(std::string_view text) {
  return marks_missing_name(text) ||
         is_among(text, {"none",    "nil",     "nat",   "missing", "-",      "--",    ".",        "\u2013",
                         "\u2014",  "n.a.",    "-nan",  "inf",     "-inf",   "+inf",  "infinity", "-infinity",
                         "#div/0!", "#value!", "#num!", "#ref!",   "#name?", "#null!"});
}

}  // namespace lockstep
