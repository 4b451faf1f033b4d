// Numbers as programs and people write them. `mark` is the decimal mark: '.' or ','.
#pragma once

#include <optional>
#include <string_view>

#include "engine/data/text/words.hpp"

namespace lockstep {

// Also takes thousands separators, a currency sign, percent, other minus signs and Fortran's D. Returns nothing if the
// text is anything else, or is not finite.
std::optional<double> parse_written_number(std::string_view text, char mark);
// Reads true, false, yes and no.
std::optional<bool> parse_boolean(std::string_view text);
// Whether the text is empty, NA, NaN, inf, #DIV/0! or the like.
bool marks_missing_number(std::string_view text);
// The same for only those marks that could not be the name of a class or an id.
bool marks_missing_name(std::string_view text);

}  // namespace lockstep
