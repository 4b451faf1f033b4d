#pragma once

#include <csignal>
#include <ctime>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

// Makes the calling thread `factor` times slower while it lives, as a CPU stuck at a low clock would. A timer keeps
// interrupting the thread and wastes its time, so code inside the driver and the libraries is slowed too.
class SlowHost : public Immovable {
 public:
  explicit SlowHost(double factor);
  ~SlowHost() override;

 private:
  static void waste_time(int signal, siginfo_t* info, void* context);
  bool start_slice();

  double factor_;
  timer_t timer_{};
  Clock::time_point slice_began_;
};

}  // namespace lockstep
