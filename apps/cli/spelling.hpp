// The library refers to settings. Here they become flags.
#pragma once

#include "engine/record/findings.hpp"

namespace lockstep {

// The text of an error, a note or a piece of advice, with each setting that it refers to written as a flag. The text
// may also quote a file, so brackets around anything but a setting's name stay as they are.
std::string spell_settings(std::string_view text);

// Spells a record's advice as the flags of the trainers and of mpirun, and reads those flags back.
extern const Spelling kFlagSpelling;

}  // namespace lockstep
