#pragma once

#include "engine/record/findings.hpp"

namespace lockstep {

// Spells a record's advice as the flags of the trainers and of mpirun, and reads those flags back.
extern const Spelling kFlagSpelling;

}  // namespace lockstep
