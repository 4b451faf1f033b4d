// Turns signals into a request that the training loop reads when it suits it. They are blocked in every thread and
// taken by one that waits for them, so no handler interrupts MPI or the driver.
#pragma once

#include <atomic>
#include <csignal>
#include <thread>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Threads inherit the blocking, so this must be made before any other thread is.
class StopSignals : public Immovable {
 public:
  StopSignals();
  ~StopSignals() override;

  // SIGUSR1 is always a request to stop. SIGINT, SIGTERM, SIGHUP and SIGPIPE are too while they are deferred, and
  // otherwise end the program as usual. So does a second Ctrl-C. A write to a closed pipe only fails, with EPIPE.
  void defer(bool deferred) { deferred_ = deferred; }
  bool stop_requested() const { return stop_requested_; }

  // mpirun sends SIGTERM to the ranks that outlive one of theirs. From now on that leaves time to say which one died.
  void linger_on_sigterm() { lingers_ = true; }
  bool terminated() const { return terminated_; }

  static bool is_ignored(int signal);
  // Ends the program as the signal would have if it were not blocked.
  [[noreturn]] static void die_of(int signal);

 private:
  void listen();

  sigset_t taken_{};
  std::atomic<bool> deferred_ = false;
  std::atomic<bool> lingers_ = false;
  std::atomic<bool> stop_requested_ = false;
  std::atomic<bool> terminated_ = false;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep
