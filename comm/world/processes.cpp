#include "comm/world/processes.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace lockstep {

std::vector<Process> children_of(pid_t parent) {
  std::vector<Process> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator folder("/proc", gone); !gone && folder != end(folder);
       folder.increment(gone)) {
    pid_t id = 0;
    if (!(std::istringstream(folder->path().filename().string()) >> id)) continue;
    std::string line;
    std::getline(std::ifstream(folder->path() / "stat"), line);
    std::istringstream after_name(line.substr(line.rfind(')') + 1));
    char state = 0;
    pid_t its_parent = 0;
    if (after_name >> state >> its_parent && its_parent == parent) children.push_back({id, state == 'T'});
  }
  return children;
}

}  // namespace lockstep
