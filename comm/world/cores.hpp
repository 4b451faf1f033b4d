// The CPU cores that a rank may use.
#pragma once

#include "comm/world/world.hpp"

namespace lockstep {

struct CoreShare {
  int allowed = 1;  // by this rank's affinity mask
  int on_machine = 1;
  int threads = 1;  // its fair part of those allowed, within the container's CPU quota
  // The ranks of this job that may run on one of this rank's cores, itself included, and the cores they have together.
  std::vector<int> sharers;
  int shared_cores = 1;
};

// Communicates.
CoreShare find_core_share(const World& world);

// Lets this thread, and those it starts, run on any core that the job may use.
void unbind_from_cores();

}  // namespace lockstep
