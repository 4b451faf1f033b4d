#pragma once

#include "apps/cli/program.hpp"
#include "engine/run/run_ending.hpp"

namespace lockstep {

// It returns what train() does, or nothing if it did not train.
using TrainerMain = std::function<std::unique_ptr<RunEnding>(const World&, const Arguments&)>;

enum class GpuOwner { lockstep, caller };

// Runs one rank of a trainer, as run_program does, and finishes the run once all that `body` made and MPI are closed.
// After a run on a GPU it closes the context too and ends the process, unless the caller may have more to do there.
int run_trainer_main(int argc, char** argv, const TrainerMain& body, GpuOwner owner = GpuOwner::lockstep);

}  // namespace lockstep
