// A model's validation as text for the terminal. It stays short however many leads and ids there are.
#pragma once

#include <string>

#include "engine/record/validation.hpp"

namespace lockstep {

// Each is one line, without its end.
std::string format_validation(const Validation& validation);
std::string epoch_text(const EpochResult& epoch);
// A table of the scores, overall and by target, lead and id, and then the verdict. It is empty if the loss and one
// score are all there is.
std::string scores_text(const Validation& validation);

}  // namespace lockstep
