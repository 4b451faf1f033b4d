#pragma once

#include <string>
#include <vector>

namespace lockstep::diagnose {

struct ChildOutcome {
  int status = 0;      // as a shell gives it
  std::string errors;  // the beginning of its stderr
};

// Runs a program to its end, without a shell, and drops its stdout.
ChildOutcome run_child(const std::vector<std::string>& words);

}  // namespace lockstep::diagnose
