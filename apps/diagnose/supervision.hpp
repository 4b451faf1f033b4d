#pragma once

#include "apps/diagnose/child_process.hpp"

namespace lockstep::diagnose {

// Runs a job in the foreground, and passes on the signals that ask it to stop, so that it can save its work. Its stdout
// goes to `output`. Returns its exit status. This program must have no other thread that takes signals.
int supervise(const std::vector<std::string>& words, const EnvironmentChanges& environment, int output);

}  // namespace lockstep::diagnose
