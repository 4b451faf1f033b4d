#pragma once

#include <sys/types.h>

#include <vector>

namespace lockstep {

struct Process {
  pid_t id = 0;
  bool stopped = false;
};

// From /proc.
std::vector<Process> children_of(pid_t parent);

}  // namespace lockstep
