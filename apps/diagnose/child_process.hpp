// Other programs, started without a shell.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/runtime/device.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep::diagnose {

// Changes to the environment that this program was started with. A variable with no value is removed.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

struct ChildOptions {
  EnvironmentChanges environment;
  // File descriptors. The default is /dev/null.
  std::optional<int> input;
  std::optional<int> output;
  std::optional<int> errors;
  // A child gets SIGTERM when the thread that started it ends. A detached one does not, nor the signals that are sent
  // to this program's process group.
  bool detached = false;
};

class ChildProcess : public Immovable {
 public:
  // A program that cannot be run says so on its stderr, and ends with status 127.
  ChildProcess(const std::vector<std::string>& words, const ChildOptions& options);
  // Stops a child that is still running: with SIGTERM and, if that takes seconds, SIGKILL.
  ~ChildProcess() override;

  // The status is as a shell gives it. The second returns nothing if the child is still running after that time.
  int wait();
  std::optional<int> wait_for(double seconds);
  void send(int signal) const;

 private:
  // Returns false, with errno set, if the child cannot be waited for.
  bool collect(int flags);
  bool collect_within(double seconds);

  std::string name_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// A temporary file that takes one of a child's streams.
class CapturedStream {
 public:
  CapturedStream();
  int descriptor() const { return fileno(file_.get()); }
  std::string text() const;
  // The beginning of a stderr, without what mpirun adds to it.
  std::string first_message() const;

 private:
  Handle<std::FILE*, std::fclose> file_;
};

struct ChildOutcome {
  int status = 0;      // as a shell gives it
  std::string errors;  // the beginning of its stderr
};

// Runs a program to its end, and drops its stdout.
ChildOutcome run_child(const std::vector<std::string>& words);

// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

}  // namespace lockstep::diagnose
