// A case for the terminal.
#pragma once

#include "apps/cases/story.hpp"

namespace lockstep::classic {

std::string story_text(const Story& story);

}  // namespace lockstep::classic
