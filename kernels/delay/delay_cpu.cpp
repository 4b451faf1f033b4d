#include <thread>

#include "kernels/delay/delay.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep {

// A sleep overshoots by the kernel's timer slack, so the last stretch is a busy wait.
void run_on_cpu(const Delay& op, int /*threads*/) {
  constexpr std::chrono::microseconds kSlack(100);
  const auto end = Clock::now() + std::chrono::duration<double, std::milli>(op.ms);
  std::this_thread::sleep_until(end - kSlack);
  while (Clock::now() < end) continue;
}

}  // namespace lockstep
