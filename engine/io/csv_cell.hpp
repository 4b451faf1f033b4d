#pragma once

#include <string>
#include <string_view>

#include "engine/io/parse_number.hpp"

namespace lockstep {

inline bool is_spreadsheet_formula(std::string_view text) {
  const std::size_t start = text.find_first_not_of(' ');
  if (start == std::string_view::npos || text.find_first_of("=+-@\t\r\n") != start) return false;
  const bool numeric = text.find_first_not_of("0123456789.eE+-") == std::string_view::npos;
  return !numeric || !parse_number<double>(text.substr(text.starts_with('+') ? 1 : 0));
}

// Text as a cell of a comma-separated file that is safe to open in a spreadsheet: quoted where it must be, and with an
// apostrophe before what would be taken for a formula. A number, such as the id -3, is left as it is.
inline std::string csv_cell(std::string_view text) {
  // Semicolons and tabs too: a spreadsheet that splits at them must not find a formula in the middle.
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  std::string cell = quoted ? "\"" : "";
  if (is_spreadsheet_formula(text)) cell += '\'';
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return quoted ? cell + '"' : cell;
}

}  // namespace lockstep
