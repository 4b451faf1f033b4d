#include "comm/world/stop_signals.hpp"

#include <optional>
#include <system_error>

#include "kernels/runtime/clock.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kLinger(900);  // mpirun's SIGKILL follows its SIGTERM by a second
constexpr double kDuplicateMs = 500;               // `timeout` sends each signal twice

}  // namespace

StopSignals::StopSignals() {
  sigemptyset(&taken_);
  sigaddset(&taken_, SIGUSR1);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    if (!is_ignored(signal)) sigaddset(&taken_, signal);  // nohup ignores SIGHUP, and a background job Ctrl-C
  }
  sigset_t blocked = taken_;
  sigaddset(&blocked, SIGXFSZ);  // so that a file over `ulimit -f` is a failed write, like one on a full disk
  if (const int error = pthread_sigmask(SIG_BLOCK, &blocked, nullptr)) {
    throw std::system_error(error, std::generic_category(), "blocking signals");
  }
  thread_ = std::thread([this] { listen(); });
}

bool StopSignals::is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void StopSignals::die_of(int signal) {
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, signal);
  if (pthread_sigmask(SIG_UNBLOCK, &only, nullptr) == 0) std::raise(signal);
  std::_Exit(128 + signal);
}

StopSignals::~StopSignals() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), SIGUSR1) == 0 ? thread_.join() : thread_.detach();
}

void StopSignals::listen() {
  std::optional<Clock::time_point> interrupted;
  while (!closing_) {
    const int signal = sigwaitinfo(&taken_, nullptr);
    if (signal < 0) continue;
    if (signal == SIGTERM) terminated_ = true;
    if (signal == SIGINT && !interrupted) interrupted = Clock::now();
    const bool second_interrupt =
        signal == SIGINT && ms_between(interrupted.value_or(Clock::now()), Clock::now()) > kDuplicateMs;
    // A terminal that closes sends several, and the later ones must not cut the saving short.
    const bool hangup = signal == SIGHUP || signal == SIGPIPE;
    if (signal == SIGUSR1 || (deferred_ && !second_interrupt) || (hangup && stop_requested_)) {
      stop_requested_ = true;
      continue;
    }
    if (signal == SIGTERM && lingers_) std::this_thread::sleep_for(kLinger);
    die_of(signal);
  }
}

}  // namespace lockstep
