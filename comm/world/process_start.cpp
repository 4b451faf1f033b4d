#include "comm/world/process_start.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "comm/world/host.hpp"
#include "comm/world/processes.hpp"

namespace lockstep {
namespace {

// A shell becomes its last command, which then inherits the shell's age and its record of the earlier commands.
bool ran_other_commands_before() {
  rusage children{};
  return getrusage(RUSAGE_CHILDREN, &children) == 0 && children.ru_maxrss > 0;
}

}  // namespace

ProcessStart read_process_start() {
  const std::set<std::string> launchers{"mpirun", "mpiexec", "orterun", "prterun", "mpirun.openmpi", "mpiexec.openmpi"};
  const Process own = read_process(getpid()).value_or(Process());
  const Process parent = read_process(own.parent).value_or(Process());
  // The kernel rounds the start down to a tick, which is much of a short run. But loading has one thread, so it lasted
  // at least as long as it was on a core, and usually little longer.
  const double least_age_ms =
      own.started_ms > 0 && !ran_other_commands_before() ? ms_since_boot() - own.started_ms - ms_per_tick() : 0;
  return {.launcher_ms = launchers.contains(parent.name) ? std::max(0.0, own.started_ms - parent.started_ms) : 0,
          .loading_ms = std::max(least_age_ms, process_cpu_ms()),
          .main_began = Clock::now()};
}

}  // namespace lockstep
