#include "engine/report/drawing/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace lockstep::report {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// The bytes of the first character; 0 if it is malformed, a control, or one that reorders the text around it.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues_character(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool forbidden =
      within(0xd800, 0xdfff) || within(0xfffe, 0xffff) || within(0x202a, 0x202e) || within(0x2066, 0x2069);
  return within(least, 0x10ffff) && !forbidden ? length : 0;
}

std::string with_decimals(double value, int decimals) {
  if (!known(value)) return kDash;
  if (std::abs(value) >= 1e15) return fmt::format("{:.3g}", value);
  std::string text = fmt::format("{:.{}f}", std::abs(value), decimals);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return value < 0 ? "−" + text : text;
}

int decimals_for(double value) {
  if (!known(value) || value == 0) return 0;
  constexpr double kRoundsUp = 1.0005;  // 9.996 is shown as 10.0
  return std::max(0, 2 - static_cast<int>(std::floor(std::log10(std::abs(value) * kRoundsUp))));
}

}  // namespace

std::string escape(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    switch (text.front()) {
      case '&': safe += "&amp;"; break;
      case '<': safe += "&lt;"; break;
      case '>': safe += "&gt;"; break;
      case '"': safe += "&quot;"; break;
      case '\'': safe += "&#39;"; break;
      default: safe += length == 0 ? "\ufffd" : text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string element(std::string_view tag, std::string_view html, std::string_view style) {
  if (html.empty()) return "";
  if (style.empty()) return fmt::format("<{0}>{1}</{0}>", tag, html);
  return fmt::format(R"(<{0} class="{2}">{1}</{0}>)", tag, html, style);
}

std::string list_html(const std::vector<std::string>& notes) {
  std::string items;
  for (const std::string& note : notes) items += element("li", escape(note));
  return element("ul", items, "notes");
}

std::string damage_notice(const std::string& file, const std::string& damage) {
  return damage.empty() ? "" : element("p", escape(fmt::format("{} is damaged: {}.", file, damage)), "missing");
}

std::string shell_line(const std::vector<std::string>& words) {
  constexpr const char* kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./:,=+@%";
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    std::string inner;
    for (const char letter : word) inner += letter == '\'' ? R"('\'')" : std::string(1, letter);
    quoted.push_back(!word.empty() && word.find_first_not_of(kPlain) == std::string::npos ? word : "'" + inner + "'");
  }
  return joined(quoted, " ");
}

std::string joined(const std::vector<std::string>& pieces, std::string_view between) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (!text.empty() && !piece.empty()) text += between;
    text += piece;
  }
  return text;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

std::string shorten(std::string_view text, std::size_t characters) {
  if (count_characters(text) <= characters) return std::string(text);
  std::size_t end = 0;
  for (std::size_t begun = 0; continues_character(text[end]) || ++begun < characters;) ++end;
  return std::string(text.substr(0, end)) + "…";
}

std::string format_number(double value) {
  constexpr int kMostDecimals = 6;
  const int decimals = decimals_for(value);
  return decimals > kMostDecimals ? fmt::format("{:.2e}", value) : with_decimals(value, decimals);
}

std::string format_quantity(double value) {
  return value == std::round(value) ? with_decimals(value, 0) : format_number(value);
}

std::string format_column(double value, double largest) {
  return with_decimals(value, std::min(decimals_for(largest / 5), 4));
}

std::string format_duration(double ms) {
  if (!known(ms)) return kDash;
  if (ms != 0 && std::abs(ms) < 0.1) return format_number(ms * 1e3) + " µs";
  return std::abs(ms) < 1e4 ? format_number(ms) + " ms" : format_number(ms / 1e3) + " s";
}

std::string count_of(Index count, const std::string& noun) {
  return format_quantity(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace lockstep::report
