#include "engine/data/text/words.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

void append_two_bytes(std::string& text, unsigned code) {
  text += static_cast<char>(0xc0 | code >> 6);
  text += static_cast<char>(0x80 | (code & 0x3f));
}

// For a character from U+0080 to U+07FF. Accented letters are taken apart, as macOS stores them.
void append_folded(std::string& text, unsigned code) {
  constexpr std::string_view kLetters = "aaaaaa ceeeeiiii nooooo  uuuuy y";  // from U+00E0
  constexpr std::string_view kAccents = "012345 601240124 301234  01241 4";
  constexpr std::array<unsigned, 7> kCombining{0x300, 0x301, 0x302, 0x303, 0x308, 0x30a, 0x327};
  if ((code >= 0xc0 && code < 0xdf && code != 0xd7) || (code >= 0x410 && code < 0x430)) code += 0x20;
  if (code >= 0xe0 && code <= 0xff && kLetters[code - 0xe0] != ' ') {
    text += kLetters[code - 0xe0];
    code = kCombining[kAccents[code - 0xe0] - '0'];
  }
  append_two_bytes(text, code);
}

std::string_view take_digits(std::string_view& text) {
  while (text.size() > 1 && text[0] == '0' && is_digit(text[1])) text.remove_prefix(1);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::strong_ordering compare_by_digit_runs(std::string_view one, std::string_view other) {
  while (!one.empty() && !other.empty()) {
    if (is_digit(one[0]) && is_digit(other[0])) {
      const std::string_view first = take_digits(one);
      const std::string_view second = take_digits(other);
      if (first != second) return first.size() != second.size() ? first.size() <=> second.size() : first <=> second;
      continue;
    }
    if (one[0] != other[0]) return one.substr(0, 1) <=> other.substr(0, 1);
    one.remove_prefix(1);
    other.remove_prefix(1);
  }
  return one.size() <=> other.size();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_blank(text.front()) ? 1 : kNoBreakSpace.size());
  }
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_blank(text.back()) ? 1 : kNoBreakSpace.size());
  }
  return text;
}

std::string folded(std::string_view text) {
  std::string result;
  const auto byte = [&](std::size_t at) -> unsigned { return at < text.size() ? text[at] & 0xff : 0; };
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned code = byte(at);
    if ((code & 0xe0) == 0xc0) {
      append_folded(result, (code & 0x1f) << 6 | (byte(++at) & 0x3f));
      continue;
    }
    const unsigned wide = (byte(at + 1) & 0x3f) << 6 | (byte(at + 2) & 0x3f);
    if (code == 0xef && wide > 0xf00 && wide < 0xf5f) {  // U+FF01 to U+FF5E
      code = wide - 0xee0;
      at += 2;
    }
    result += static_cast<char>(code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
  }
  return result;
}

bool natural_less(std::string_view one, std::string_view other) {
  const auto value = [](std::string_view text) {
    const double number = parse_number<double>(text).value_or(INFINITY);
    return std::isfinite(number) ? number : INFINITY;
  };
  const double first = value(one);
  const double second = value(other);
  if (first != second) return first < second;
  const std::strong_ordering order = compare_by_digit_runs(one, other);
  return std::is_neq(order) ? std::is_lt(order) : one < other;
}

std::string printable(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::size_t length = std::min(text.size(), kLongest);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;  // not within a character
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' '; }, ' ');
  return length < text.size() ? shown + "..." : shown;
}

std::string excerpt(std::string_view text) { return '"' + printable(text) + '"'; }

std::string listed(std::span<const std::string> names) {
  constexpr std::size_t kMostShown = 30;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    if (i > 0) text += ", ";
    text += printable(names[i]);
  }
  if (names.size() > kMostShown) text.append(", ..., ").append(printable(names.back()));
  return text;
}

}  // namespace lockstep
