// Words and numbers as the page shows them. A number that is not known becomes a dash.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep::report {

inline constexpr const char* kDash = "–";

// False for NaN, and for what is too large to calculate with.
inline bool known(double value) { return value > -1e100 && value < 1e100; }

// Safe in HTML and XML, between tags and in quotes. What is not printable UTF-8 becomes U+FFFD.
std::string escape(std::string_view text);
// <tag class="style">html</tag>, or nothing if there is no content.
std::string element(std::string_view tag, std::string_view html, std::string_view style = "");
// A list of notes, or nothing if there are none.
std::string list_html(const std::vector<std::string>& notes);
// A paragraph that says what is wrong with a file, or nothing if there is no damage.
std::string damage_notice(const std::string& file, const std::string& damage);
// The words as one would type them into a shell.
std::string shell_line(const std::vector<std::string>& words);
// Leaves out empty pieces.
std::string joined(const std::vector<std::string>& pieces, std::string_view between);

std::size_t count_characters(std::string_view text);
// At most that many characters, ending in an ellipsis if some were cut.
std::string shorten(std::string_view text, std::size_t characters);

// Lines of at most `width` characters, but for a word that is longer. A number stays on the line of its unit.
std::vector<std::string> wrap_lines(const std::string& text, std::size_t width);

// Three significant digits, and thousands set apart: 0.0123, 12.3, 12,345.
std::string format_number(double value);
// The same, but a whole number has no decimals.
std::string format_quantity(double value);
// With decimals that suit `largest`, so that a column lines up.
std::string format_column(double value, double largest);
std::string format_duration(double ms);
// "1 rank", "1,024 ranks"
std::string count_of(Index count, const std::string& noun);

}  // namespace lockstep::report
