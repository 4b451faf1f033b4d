#pragma once

#include "comm/world/process_start.hpp"
#include "engine/record/whole_run.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// Divides a run's wall time into parts. Each lap begins where the one before ended, so no time is lost or counted
// twice.
class RunClock {
 public:
  // Takes the laps up to the end of the platform's start-up from the times that it noted.
  explicit RunClock(const Platform& platform);

  // Adds the time since the last lap to `part`.
  void lap(RunPart part, Clock::time_point end = Clock::now());
  // Only the profiler knows how much of the steps' time was warm-up.
  void set_warmup_ms(double ms) { warmup_ms_ = ms; }
  // Stores the laps so far, and the time before them, as the profile's whole run and start-up.
  void store_in(RunProfile& profile, const ProcessStart& start) const;

 private:
  Clock::time_point mpi_started_;
  Clock::time_point last_lap_;
  std::array<double, kRunParts.size()> ms_{};
  double warmup_ms_ = 0;
};

}  // namespace lockstep
