#include "comm/world/deadline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

void poll_until(const std::function<bool()>& done, double timeout_seconds, const std::string& waiting_for) {
  // Polling is what moves MPI's data, so it starts eagerly. But mpirun often binds a rank's threads to one core, so a
  // long wait sleeps and leaves the core to the thread that has work.
  constexpr double kEagerMs = 2;
  constexpr std::chrono::microseconds kSleep(50);
  constexpr double kLongestGapMs = 500;  // a longer gap means that the process was suspended

  Clock::time_point polled = Clock::now();
  double waited_ms = 0;
  while (!done()) {
    const Clock::time_point before = std::exchange(polled, Clock::now());
    waited_ms += std::min(ms_between(before, polled), kLongestGapMs);
    if (waited_ms > timeout_seconds * 1000) {
      throw DeadlinePassed(
          fmt::format("gave up after {:g} s of waiting for {}; a rank may have stopped. If it is only slow, raise {}",
                      timeout_seconds, waiting_for, setting::kTimeout));
    }
    waited_ms < kEagerMs ? std::this_thread::yield() : std::this_thread::sleep_for(kSleep);
  }
}

}  // namespace lockstep
