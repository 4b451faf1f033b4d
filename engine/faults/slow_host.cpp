#include "engine/faults/slow_host.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "kernels/runtime/system_call.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::microseconds kSlice(100);
constexpr const char* kSettingTheTimer = "setting the timer that slows the host";

}  // namespace

SlowHost::SlowHost(double factor) : factor_(factor) {
  struct sigaction action {};
  action.sa_sigaction = waste_time;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  check_call(sigaction(SIGRTMIN, &action, nullptr) == 0, kSettingTheTimer);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event.sigev_value.sival_ptr = this;
  event._sigev_un._tid = gettid();
  check_call(timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0, kSettingTheTimer);
  check_call(start_slice(), kSettingTheTimer);
}

SlowHost::~SlowHost() {
  if (std::signal(SIGRTMIN, SIG_IGN) == SIG_ERR || timer_delete(timer_) != 0)
    std::perror("lockstep: stopping the timer that slows the host");
}

bool SlowHost::start_slice() {
  const itimerspec once{.it_value = {.tv_nsec = std::chrono::nanoseconds(kSlice).count()}};
  slice_began_ = Clock::now();
  return timer_settime(timer_, 0, &once, nullptr) == 0;
}

// Timers come late by varying amounts, so the waste follows the time that the thread really had.
void SlowHost::waste_time(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int interrupted_errno = errno;
  SlowHost& host = *static_cast<SlowHost*>(info->si_value.sival_ptr);
  const Clock::time_point now = Clock::now();
  const auto had = std::min<Clock::duration>(now - host.slice_began_, 20 * kSlice);
  for (const auto end = now + had * (host.factor_ - 1); Clock::now() < end;) continue;
  host.start_slice();  // a handler cannot report a failure; the run's measured host speed would show it
  errno = interrupted_errno;
}

}  // namespace lockstep
