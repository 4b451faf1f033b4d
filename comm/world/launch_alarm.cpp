#include "comm/world/launch_alarm.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "comm/world/failure_report.hpp"
#include "comm/world/processes.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::optional<int> rank_of(const fs::path& process) {
  std::ifstream environment(process / "environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (!entry.starts_with("PMIX_RANK=") && !entry.starts_with("PMI_RANK=")) continue;
    return static_cast<int>(std::strtol(entry.c_str() + entry.find('=') + 1, nullptr, 10));
  }
  return std::nullopt;
}

// The ranks that this one's launcher started.
struct Siblings {
  std::set<int> running;
  std::set<int> stopped;
};

Siblings find_siblings() {
  Siblings siblings;
  for (const Process& process : children_of(getppid())) {
    if (const std::optional<int> rank = rank_of(fmt::format("/proc/{}", process.id)))
      (process.stopped ? siblings.stopped : siblings.running).insert(*rank);
  }
  return siblings;
}

void exit_unless(const std::future<void>& passed, int rank, double timeout_seconds, const char* stage,
                 ErrorPrinter print_error) {
  constexpr double kLeastWaitSeconds = 30;
  constexpr double kCheckSeconds = 0.25;
  const double limit_seconds = std::max(timeout_seconds, kLeastWaitSeconds);
  // The time is counted, not read from a clock, so that time in which the whole job was suspended is left out.
  for (Index checks = 1; passed.wait_for(std::chrono::duration<double>(kCheckSeconds)) != std::future_status::ready;
       ++checks) {
    const double waited = static_cast<double>(checks) * kCheckSeconds;
    if (waited < timeout_seconds) continue;
    const Siblings siblings = find_siblings();
    if (siblings.stopped.empty() && waited < limit_seconds) continue;
    if (!siblings.running.empty() && *siblings.running.begin() != rank) {
      std::this_thread::sleep_for(std::chrono::seconds(1));  // the lowest rank prints the message
    } else if (siblings.stopped.empty()) {
      print_error(fmt::format("MPI has waited {:g} s for a rank at {}; if it is only slow, raise {}", limit_seconds,
                              stage, setting::kTimeout));
    } else {
      print_error(lost_ranks_message({siblings.stopped.begin(), siblings.stopped.end()}, stage));
    }
    std::_Exit(kExitFailure);
  }
}

}  // namespace

LaunchAlarm::LaunchAlarm(double timeout_seconds, const char* stage, ErrorPrinter print_error) {
  const std::optional<int> rank = rank_of("/proc/self");
  if (rank) thread_ = std::thread(exit_unless, passed_.get_future(), *rank, timeout_seconds, stage, print_error);
}

LaunchAlarm::~LaunchAlarm() {
  passed_.set_value();
  if (thread_.joinable()) thread_.join();
}

}  // namespace lockstep
