#pragma once

#include "engine/report/run.hpp"

namespace lockstep::report {

// A card for each finding, and then the notes.
std::string findings_html(const Run& run);
// Its title, or its cause where it has none.
std::string title_of(Field finding);
// Words as one would type them into a shell.
std::string command_line(Field words);

}  // namespace lockstep::report
