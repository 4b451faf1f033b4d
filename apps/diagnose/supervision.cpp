#include "apps/diagnose/supervision.hpp"

#include <unistd.h>

#include <csignal>
#include <system_error>

#include "comm/world/stop_signals.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {

int supervise(const std::vector<std::string>& words, const EnvironmentChanges& environment, int output) {
  require(std::signal(SIGCHLD, SIG_DFL) != SIG_ERR, "children can be waited for");
  sigset_t awaited{};
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    if (!StopSignals::is_ignored(signal)) sigaddset(&awaited, signal);
  }
  if (const int error = pthread_sigmask(SIG_BLOCK, &awaited, nullptr))
    throw std::system_error(error, std::generic_category(), "blocking signals");

  ChildProcess job(words,
                   {.environment = environment, .input = STDIN_FILENO, .output = output, .errors = STDERR_FILENO});
  while (true) {
    if (const std::optional<int> status = job.wait_for(0)) return *status;
    siginfo_t sender{};
    const int signal = sigwaitinfo(&awaited, &sender);
    // The terminal's Ctrl-C has reached the job already, and a second one would cut its saving short.
    const bool from_terminal = signal == SIGINT && sender.si_code == SI_KERNEL;
    if (signal > 0 && signal != SIGCHLD && !from_terminal) job.send(signal);
  }
}

}  // namespace lockstep::diagnose
