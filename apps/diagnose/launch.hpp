// Runs a trainer as a child process, so that each measurement starts as a user's own run would.
#pragma once

#include "apps/cli/program.hpp"
#include "engine/record/summary.hpp"
#include "models/registry.hpp"

namespace lockstep::diagnose {

struct Launch {
  std::string program{model_kinds().front().trainer};  // one of the trainers, or a path
  int ranks = 1;                                       // more than one go through mpirun
  Arguments flags;
  Arguments launcher_flags;
};

// As a user would type it.
std::string command_line(const Launch& launch);

// As it is started: a trainer is the one beside this program. A program that is not there is an InputError.
Arguments launch_words(const Launch& launch);

// Waits for the run, which goes into `folder` and writes no checkpoint. Bad flags or data are an InputError.
RunRecord run_trainer(const Launch& launch, const std::filesystem::path& folder);

// The launch that repeats a run, without the flags that write files or say how long to train. A run folder may come
// from anyone, so it chooses only among Lockstep's trainers; `program` is one that the user named instead.
Launch launch_of(const RunRecord& run, const std::optional<std::filesystem::path>& program = {});

// Throws an InputError if this program was itself started by mpirun, which cannot be nested.
void require_no_launcher(const std::string& command);
bool has_launcher();

// Creates `wanted`, which must hold nothing yet, or else a new folder under runs/ whose name begins with `purpose`.
std::filesystem::path create_folder_for_runs(const std::optional<std::filesystem::path>& wanted,
                                             const std::string& purpose);

}  // namespace lockstep::diagnose
