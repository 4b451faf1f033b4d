// What /proc knows of this machine's processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  std::string name;  // its first 15 bytes
  bool stopped = false;
  double started_ms = 0;  // since the machine's boot, rounded down to a tick. Some sandboxes give zero
};

double ms_per_tick();
std::optional<Process> read_process(pid_t id);
std::vector<Process> children_of(pid_t parent);

}  // namespace lockstep
