#include "engine/data/text/words.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <optional>

#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

// Classes are numbered in the order of their folded names. Folding further characters would change those numbers.
std::optional<utf8proc_option_t> folding_of(utf8proc_int32_t code) {
  if (code < 0x100) return UTF8PROC_DECOMPOSE;  // Latin-1, whose accents macOS stores as separate characters
  if (code >= 0x410 && code < 0x430) return UTF8PROC_STABLE;  // Russian capitals, which are not decomposed
  if (code > 0xff00 && code < 0xff5f)
    return utf8proc_option_t(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);  // full-width ASCII
  return std::nullopt;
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
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    const std::string_view character = text.substr(0, length > 0 ? length : 1);
    text.remove_prefix(character.size());
    if (const auto options = length > 0 ? folding_of(code) : std::nullopt) {
      std::array<utf8proc_int32_t, 2> parts{};  // a letter and its accent, which are then encoded in place
      const auto count =
          utf8proc_decompose_char(utf8proc_tolower(code), parts.data(), std::ssize(parts), *options, nullptr);
      result.append(reinterpret_cast<const char*>(parts.data()),
                    utf8proc_reencode(parts.data(), count, UTF8PROC_STABLE));
    } else {
      result += character;
    }
  }
  return result;
}

std::string as_it_looks(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c < 0x80; };
  if (std::ranges::all_of(text, is_plain) && text.find("  ") == std::string_view::npos) return std::string(text);
  const auto plain_space = [](utf8proc_int32_t code, void* /*data*/) -> utf8proc_int32_t {
    return code == '\t' || code == '\n' || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS ? ' ' : code;
  };
  utf8proc_uint8_t* mapped = nullptr;
  const auto length = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      utf8proc_option_t(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_IGNORE), plain_space, nullptr);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, &std::free);
  std::string look(length < 0 ? text : trimmed(std::string_view(reinterpret_cast<const char*>(mapped), length)));
  look.erase(std::unique(look.begin(), look.end(), [](char one, char next) { return one == ' ' && next == ' '; }),
             look.end());
  return look;
}

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> parts;
  for (std::size_t start = 0, end = 0; start <= list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    parts.emplace_back(trimmed(list.substr(start, end - start)));
  }
  return parts;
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
