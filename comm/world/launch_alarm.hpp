// MPI_Init and MPI_Finalize wait for every rank, and the watchdog cannot talk before the one or during the other.
#pragma once

#include <future>
#include <thread>

#include "comm/world/failure_report.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

// Ends a rank of a job, with a message, unless it is destroyed in time. A stopped rank on this machine is found through
// /proc, and named after `timeout_seconds`. Without one to blame it waits at least 30 s, as MPI itself may be slow.
class LaunchAlarm : public Immovable {
 public:
  LaunchAlarm(double timeout_seconds, const char* stage, ErrorPrinter print_error);
  ~LaunchAlarm() override;

 private:
  std::promise<void> passed_;
  std::thread thread_;
};

}  // namespace lockstep
