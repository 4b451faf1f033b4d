#pragma once

#include <string>

#include "engine/record/validation.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep {

// Whether a person watches the standard output. Under mpirun that is always a pseudo-terminal, so mpirun's own decides.
bool output_is_terminal();

// A bar that redraws itself on a terminal; otherwise about twenty plain lines. It returns what to print.
class Progress {
 public:
  Progress(Index steps, bool terminal) : steps_(steps), terminal_(terminal) {}

  std::string on_step(const StepReport& report);
  std::string on_epoch(const EpochResult& epoch);
  // Ends a bar that was cut short, so that an error starts on its own line.
  std::string close();

 private:
  bool is_due(Index step) const;

  Index steps_;
  bool terminal_;
  bool bar_open_ = false;
  Clock::time_point shown_;
  // Since the last line.
  Index recent_steps_ = 0;
  Index recent_tokens_ = 0;
  double recent_ms_ = 0;
  double recent_loss_ = 0;
};

// 1.23 M
std::string format_count(double count);

}  // namespace lockstep
