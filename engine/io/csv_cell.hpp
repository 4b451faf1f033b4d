#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// Text as a cell of a comma-separated file that is safe to open in a spreadsheet: quoted where it must be, and with an
// apostrophe before what would be taken for a formula. A number, such as the id -3, is left as it is.
std::string csv_cell(std::string_view text);

}  // namespace lockstep
