// Numbers as programs and people write them. `mark` is the decimal mark: '.' or ','.
#pragma once

#include <optional>
#include <string_view>

#include "engine/data/text/words.hpp"

namespace lockstep {

// Also takes thousands separators, a currency sign, percent, other minus signs and Fortran's D. Nothing if the text is
// anything else, or is not finite.
std::optional<double> parse_written_number(std::string_view text, char mark);
// True, false, yes and no.
std::optional<bool> parse_truth(std::string_view text);
// Empty, NA, NaN, inf, #DIV/0! and the like.
bool marks_missing_number(std::string_view text);
// The fewer of those that could not be the name of a class or an id.
bool marks_missing_name(std::string_view text);

}  // namespace lockstep
