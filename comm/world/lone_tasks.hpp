// An srun that does not speak MPI's PMIx starts each of its tasks as a job of one rank, and Open MPI says nothing.
#pragma once

#include <string>

namespace lockstep {

// If this process is such a task, this throws an InputError. If a script came between srun and this process, it may
// have given each task a job of its own on purpose, so this returns a note instead. Otherwise the note is empty.
std::string check_for_lone_tasks();

}  // namespace lockstep
