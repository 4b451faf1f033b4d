#include "engine/report/drawing/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace lockstep::report {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// The bytes of the first character; 0 if it is malformed, a control, or one that reorders the text around it.
std::size_t printable_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (length < 0) return 0;
  const auto within = [&](int first, int last) { return code >= first && code <= last; };
  const bool control = utf8proc_category(code) == UTF8PROC_CATEGORY_CC && code != '\n' && code != '\t';
  return control || within(0xfffe, 0xffff) || within(0x202a, 0x202e) || within(0x2066, 0x2069) ? 0 : length;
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

std::vector<std::string> wrap_lines(const std::string& text, std::size_t width) {
  constexpr std::array kUnits{"us", "ms", "s", "kB", "MB", "GB", "GHz"};
  std::vector<std::string> lines;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const bool is_unit = std::ranges::count(kUnits, word.substr(0, word.find_first_of(".,;:)"))) > 0;
    if (lines.empty() || (!is_unit && count_characters(lines.back() + word) >= width)) lines.emplace_back();
    lines.back() = joined({lines.back(), word}, " ");
  }
  return lines;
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
