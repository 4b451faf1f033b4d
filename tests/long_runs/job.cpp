#include "tests/long_runs/job.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include "engine/io/files.hpp"
#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::testing {
namespace {

// With signals as a terminal leaves them. A script's background jobs ignore SIGINT, and an mpirun that inherits a
// blocked SIGUSR1 never passes it on.
pid_t spawn_shell(std::string line) {
  sigset_t none{};
  sigemptyset(&none);
  sigset_t defaults = none;
  for (const int signal : {SIGINT, SIGHUP, SIGPIPE}) sigaddset(&defaults, signal);
  posix_spawnattr_t attributes{};
  std::string shell = "sh";
  std::string option = "-c";
  const std::array<char*, 4> arguments{shell.data(), option.data(), line.data(), nullptr};
  pid_t pid = 0;
  require(posix_spawnattr_init(&attributes) == 0 && posix_spawnattr_setsigdefault(&attributes, &defaults) == 0 &&
              posix_spawnattr_setsigmask(&attributes, &none) == 0 &&
              posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK) == 0 &&
              posix_spawnp(&pid, "sh", nullptr, &attributes, arguments.data(), environ) == 0 &&
              posix_spawnattr_destroy(&attributes) == 0,
          "a shell can be started");
  return pid;
}

}  // namespace

Job::Job(const TemporaryFolder& folder, const std::string& command, int ranks, const std::string& wrapper)
    : folder_(folder.path()), ranks_(ranks) {
  for (int rank = 0; rank < ranks; ++rank) folder.write(fmt::format("pid{}", rank), "");
  for (const char* name : {"job.out", "job.err"}) folder.write(name, "");
  folder.write("job.sh",
               fmt::format("echo $$ >pid$OMPI_COMM_WORLD_RANK; exec '{}'/{}", programs_folder().string(), command));
  // What a killed MPI leaves behind goes with the folder. An OpenCL driver that hwloc loads can take mpirun's SIGUSR1.
  pid_ = spawn_shell(fmt::format(
      "cd '{0}' && exec env TMPDIR='{0}' OMPI_MCA_btl_vader_backing_directory='{0}' "
      "HWLOC_COMPONENTS=-opencl ASAN_OPTIONS=detect_leaks=0 {2} {1} sh job.sh </dev/null >job.out 2>job.err",
      folder_.string(), ranks > 0 ? fmt::format("{} -np {}", mpirun_command(), ranks) : "", wrapper));
}

Job::~Job() {
  if (has_ended()) return;
  kill(pid_, SIGKILL);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (const std::optional<pid_t> pid = pid_of(rank)) kill(*pid, SIGKILL);
  }
  waitpid(pid_, nullptr, 0);
}

void Job::wait_until(const std::function<bool()>& condition) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if ((has_ended() && !condition()) || Clock::now() > deadline)
      throw std::runtime_error("the job did not get as far as expected:\n" + output() + errors());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

int Job::wait_for_end() {
  wait_until([&] { return has_ended(); });
  return status_.value_or(-1);
}

void Job::signal_rank(int rank, int signal) const {
  const std::optional<pid_t> pid = pid_of(rank);
  require(pid && kill(*pid, signal) == 0, "the rank is running");
}

void Job::signal_job(int signal) const { require(!status_ && kill(pid_, signal) == 0, "the job is running"); }

std::string Job::output() const { return read_file(folder_ / "job.out"); }
std::string Job::errors() const { return read_file(folder_ / "job.err"); }

bool Job::has_ended() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_)
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return status_.has_value();
}

std::optional<pid_t> Job::pid_of(int rank) const {
  pid_t pid = 0;
  std::ifstream(folder_ / fmt::format("pid{}", rank)) >> pid;
  return pid > 0 ? std::optional(pid) : std::nullopt;
}

}  // namespace lockstep::testing
