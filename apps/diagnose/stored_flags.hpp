// The flags in a run folder are data, since the folder may come from anyone. They are parsed as a trainer would parse
// them, and the command is built anew from what was understood. Anything else is an InputError that names it.
#pragma once

#include <filesystem>

#include "apps/cli/program.hpp"

namespace lockstep::diagnose {

// The flags that repeat a run, without those that write files or say how long to train. Relative paths of input files
// are taken from `directory`. A user's own trainer may also have flags that take a whole number (see SizeFlag).
Arguments flags_to_repeat(const Arguments& stored, const std::filesystem::path& directory, bool users_trainer);

// Puts the flags of each --config FILE in its place, without those that write files or say how long to train.
Arguments with_flags_of_config(Arguments words);

// The flags that a finding advises, which may name no file.
Arguments flags_to_try(const Arguments& stored);

}  // namespace lockstep::diagnose
