#pragma once

#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "comm/world/launch_alarm.hpp"
#include "comm/world/watchdog.hpp"
#include "comm/world/world.hpp"

namespace lockstep {

using Arguments = std::vector<std::string>;  // without the program's name

// One rank of a program. It starts MPI, and turns the outcome into one message and an exit status. A watchdog ends the
// job if a rank is lost for --timeout seconds. The process must have no other thread yet (see StopSignals).
class Program : public Immovable {
 public:
  // It exits with a message if MPI cannot start.
  Program(int argc, char** argv);
  ~Program() override;

  const World& world() const { return *world_; }
  // Communicates. Ranks that were given different flags are a SharedFailure.
  const Arguments& checked_arguments() const;
  // Called while an exception is being handled. Returns the exit status, unless it has to abort the job.
  int report_failure() const;

 private:
  Arguments arguments_;
  double timeout_seconds_;
  StopSignals signals_;
  std::optional<LaunchAlarm> alarm_;  // while the watchdog cannot talk; it outlives the session
  MpiSession session_;
  std::optional<Watchdog> watchdog_;
  std::optional<World> world_;
};

std::string version_line();

// All three write each setting that the text refers to as its flag. This one writes to stderr, after the program's
// name.
void print_error(const std::string& message);
// This one writes to stdout at once, since under mpirun that is a pipe. It throws if it cannot, and ends the
// program quietly if the reader has gone.
void print_now(const std::string& text);
// This one returns the error instead, for a program that has work to save.
std::error_code try_to_print(const std::string& text);

}  // namespace lockstep
