// A lab's training runs. Each is a trainer like any other, whose ranks are further processes of this program.
#pragma once

#include "apps/cli/program.hpp"
#include "apps/lab/verdict.hpp"

namespace lockstep::lab {

constexpr const char* kTrainingCommand = "run-training";

std::string training_check_name(const Lab& lab);

// Trains each contender into a folder of its name under `folder`, and fills `runs` if all succeed. A run without the
// student's code that fails is no fault of theirs, and throws.
CheckResult run_contenders(const Lab& lab, const std::filesystem::path& library, const std::filesystem::path& folder,
                           std::vector<RunRecord>& runs);
// One rank of one run. Returns its exit status.
int serve_training(const Arguments& arguments);

}  // namespace lockstep::lab
