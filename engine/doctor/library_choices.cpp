#include "engine/doctor/library_choices.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <cstdlib>
#include <fstream>
#include <system_error>

#include "engine/io/files.hpp"

namespace lockstep::doctor {

std::map<std::string, std::string> read_nccl_files(const std::filesystem::path& root,
                                                   const std::filesystem::path& users_file) {
  std::map<std::string, std::string> settings;
  for (const std::filesystem::path& path : {users_file, root / "etc/nccl.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const std::size_t equals = line.find('=');
      if (line.starts_with("NCCL_") && equals != std::string::npos)
        settings.emplace(line.substr(0, equals), line.substr(equals + 1));
    }
  }
  return settings;
}

std::string network_in_nccl_log(const std::string& log) {
  constexpr std::string_view kLead = "NCCL INFO Using network ";
  const std::size_t lead = log.rfind(kLead);
  if (lead == std::string::npos) return "";
  const std::size_t name = lead + kLead.size();
  return log.substr(name, log.find('\n', name) - name);
}

NcclLog::NcclLog() {
  const char* level = std::getenv("NCCL_DEBUG");
  const bool verbose = level != nullptr && (strcasecmp(level, "INFO") == 0 || strcasecmp(level, "TRACE") == 0);
  if (verbose || std::getenv("NCCL_DEBUG_FILE") != nullptr) return;
  file_.reset(std::tmpfile());
  if (!file_) return;  // the network stays unknown
  if (setenv("NCCL_DEBUG_FILE", path().c_str(), 1) != 0 || setenv("NCCL_DEBUG", "INFO", 1) != 0 ||
      setenv("NCCL_DEBUG_SUBSYS", "INIT", 1) != 0) {
    throw std::system_error(errno, std::generic_category(), "asking for NCCL's log");
  }
}

std::string NcclLog::network() const { return file_ ? network_in_nccl_log(read_file(path())) : ""; }

std::string NcclLog::path() const { return fmt::format("/proc/self/fd/{}", fileno(file_.get())); }

}  // namespace lockstep::doctor
