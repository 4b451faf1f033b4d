// Finds the traces of one job.
#pragma once

#include "engine/kineto/rank_steps.hpp"

namespace lockstep::kineto {

struct JobFiles {
  std::vector<RankSteps> ranks;       // by rank; at least one
  std::vector<std::string> left_out;  // a sentence for each kind of file that was passed over
};

// Each path is a trace or a folder of them. Traces of different jobs are an InputError.
JobFiles read_job_files(const std::vector<std::filesystem::path>& paths);

// The files of a folder that may be traces, by name.
std::vector<std::filesystem::path> json_files_in(const std::filesystem::path& folder);

}  // namespace lockstep::kineto
