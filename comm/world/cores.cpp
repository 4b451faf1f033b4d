#include "comm/world/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>

#include "kernels/runtime/system_call.hpp"

namespace lockstep {
namespace {

// A container often sees all the machine's cores and may use only a few cores' worth of time.
int quota_in_cores() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  long quota = 0;
  long period = 0;
  if (!(limit >> quota >> period) || period <= 0) return std::numeric_limits<int>::max();
  return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

CoreShare find_core_share(const World& world) {
  cpu_set_t own;
  check_call(sched_getaffinity(0, sizeof own, &own) == 0, "reading the CPU affinity");
  const std::vector<std::string> masks = world.gather(std::string(reinterpret_cast<const char*>(&own), sizeof own));
  std::vector<int> sharers;
  cpu_set_t pool = own;
  for (const int rank : world.neighbours()) {
    cpu_set_t theirs;
    cpu_set_t common;
    std::memcpy(&theirs, masks[rank].data(), sizeof theirs);
    CPU_AND(&common, &theirs, &own);
    if (CPU_COUNT(&common) == 0) continue;
    sharers.push_back(rank);
    CPU_OR(&pool, &pool, &theirs);
  }

  const auto sharing = static_cast<int>(sharers.size());
  const int allowed = CPU_COUNT(&own);
  const int quota = quota_in_cores();
  const auto local_ranks = static_cast<int>(world.neighbours().size());
  return {.allowed = allowed,
          .on_machine = std::min(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), quota),
          .threads = std::max(1, std::min(allowed / sharing, quota / local_ranks)),
          .sharers = sharers,
          .shared_cores = std::min(CPU_COUNT(&pool), quota)};
}

void unbind_from_cores() {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);  // the kernel keeps only those that the job's cpuset allows
  check_call(sched_setaffinity(0, sizeof all, &all) == 0, "widening the CPU affinity");
}

}  // namespace lockstep
