#pragma once

#include <sys/types.h>

#include <optional>

#include "tests/support/files.hpp"

namespace lockstep::testing {

// A trainer that runs in `folder` while the test watches it and sends it signals. Whatever is left of it is killed when
// this is destroyed.
class Job : public Immovable {
 public:
  // With no ranks it runs without mpirun. `wrapper` is a command that starts the rest, such as nohup.
  Job(const TemporaryFolder& folder, const std::string& command, int ranks, const std::string& wrapper = "");
  ~Job() override;

  // Throws, with what the job printed, if it ends first or takes minutes.
  void wait_until(const std::function<bool()>& condition);
  // The exit status, or 128 plus the signal.
  int wait_for_end();

  // The rank must have started.
  void signal_rank(int rank, int signal) const;
  // To mpirun, or to the program if there is none.
  void signal_job(int signal) const;

  std::string output() const;
  std::string errors() const;

 private:
  bool has_ended();
  std::optional<pid_t> pid_of(int rank) const;

  std::filesystem::path folder_;
  int ranks_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace lockstep::testing
