#include "comm/deadline.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <thread>

#include "kernels/runtime/clock.hpp"

namespace lockstep {

void poll_until(const std::function<bool()>& done, double timeout_seconds, const std::string& waiting_for) {
  // Polling is what moves MPI's data, so it starts eagerly. But mpirun often binds a rank's threads to one core, so a
  // long wait sleeps and leaves the core to the thread that has work.
  constexpr double kEagerMs = 2;
  constexpr std::chrono::microseconds kNap(50);

  const Clock::time_point start = Clock::now();
  while (!done()) {
    const double waited_ms = ms_between(start, Clock::now());
    if (waited_ms > timeout_seconds * 1000) {
      throw std::runtime_error(fmt::format(
          "gave up after {:g} s of waiting for {}; a rank may have stopped. If it is only slow, raise --timeout",
          timeout_seconds, waiting_for));
    }
    waited_ms < kEagerMs ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
  }
}

}  // namespace lockstep
