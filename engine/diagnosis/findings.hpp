// From measurements to causes. Nothing here knows which flags a run was given. docs/diagnosis.md states the rules.
#pragma once

#include "engine/record/profile.hpp"

namespace lockstep {

struct Finding {
  std::string cause;
  std::string title;
  std::optional<int> rank;  // the culprit, if there is one
  double ms_per_step = 0;
  std::string evidence;
  std::string advice;
  std::vector<std::string> flags;           // to add to the trainer's
  std::vector<std::string> launcher_flags;  // to add to mpirun's
  std::optional<double> predicted_step_ms;  // once the advice is followed
};

struct Diagnosis {
  std::string verdict;
  std::vector<Finding> findings;  // by cost; each is at least a tenth of the step, and no millisecond is in two
  std::vector<std::string> notes;
};

Diagnosis diagnose_run(const RunProfile& profile);

// The link that the run's exchange behaved like. Empty if no gradients travelled.
std::optional<Link> measured_link(const RunProfile& profile);

}  // namespace lockstep
