// Trains briefly with every transport and exchange, and compares each run with one rank's and with its forecast. Every
// measurement is a job of its own, so one that crashes or hangs costs only its own result.
#pragma once

#include <filesystem>

#include "comm/placement/placement.hpp"
#include "comm/world/stop_signals.hpp"

namespace lockstep::doctor {

struct SelfTestOptions {
  PlacementOptions placement;  // its timeout is the limit of each job
  std::filesystem::path file;
  bool json = false;
};

// Throws an InputError under mpirun, or for a device or transport that this machine lacks.
void check_self_test(const PlacementOptions& placement);

// Prints the results, and writes them to the file. Returns whether all passed.
bool run_self_test(const SelfTestOptions& options, StopSignals& signals);

}  // namespace lockstep::doctor
