#pragma once

#include "api/lockstep.hpp"

namespace lockstep {

// run_trainer, with the platform's options as they are before the flags change them. It is not public.
int run_trainer_on(const PlatformOptions& platform, int argc, char** argv, const TrainerProgram& program);

}  // namespace lockstep
