// Words and numbers as the page shows them. A number that is not known becomes a dash.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::report {

// Safe in HTML and XML, between tags and in quotes. What is not printable UTF-8 becomes U+FFFD.
std::string escape(std::string_view text);
// <tag class="style">html</tag>, or nothing if there is no content.
std::string element(std::string_view tag, std::string_view html, std::string_view style = "");
// Leaves out empty pieces.
std::string joined(const std::vector<std::string>& pieces, std::string_view between);

std::size_t count_characters(std::string_view text);
// At most that many characters, ending in an ellipsis if some were cut.
std::string shorten(std::string_view text, std::size_t characters);

// Three significant digits, and thousands set apart: 0.0123, 12.3, 12,345.
std::string format_number(double value);
// The same, but 12 is not 12.0.
std::string format_quantity(double value);
// With decimals that suit `largest`, so that a column lines up.
std::string format_column(double value, double largest);
std::string format_duration(double ms);
std::string format_bytes(double bytes);
std::string format_share(double part, double whole);

}  // namespace lockstep::report
