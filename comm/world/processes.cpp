#include "comm/world/processes.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace lockstep {

double ms_per_tick() { return 1e3 / static_cast<double>(sysconf(_SC_CLK_TCK)); }

std::optional<Process> read_process(pid_t id) {
  constexpr int kFieldsBetweenParentAndStart = 17;
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(id) + "/stat"), line);
  const std::size_t name = line.find('(') + 1;
  const std::size_t after_name = line.rfind(')') + 1;  // a name may hold spaces and brackets
  Process process{.id = id, .name = line.substr(name, after_name - name - 1)};
  std::istringstream fields(line.substr(after_name));
  char state = 0;
  fields >> state >> process.parent;
  std::string skipped;
  for (int field = 0; field < kFieldsBetweenParentAndStart; ++field) fields >> skipped;
  double ticks = 0;
  if (!(fields >> ticks)) return std::nullopt;
  process.stopped = state == 'T';
  process.started_ms = ticks * ms_per_tick();
  return process;
}

std::vector<Process> children_of(pid_t parent) {
  std::vector<Process> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator folder("/proc", gone); !gone && folder != end(folder);
       folder.increment(gone)) {
    pid_t id = 0;
    if (!(std::istringstream(folder->path().filename().string()) >> id)) continue;
    const std::optional<Process> process = read_process(id);
    if (process && process->parent == parent) children.push_back(*process);
  }
  return children;
}

}  // namespace lockstep
