// A rank's work on its GPU, tied to the calls that launched it.
#pragma once

#include "engine/kineto/host_timeline.hpp"

namespace lockstep::kineto {

struct GpuWork {
  const Event* event = nullptr;
  const Event* launch = nullptr;  // null if it came before the trace began
  Interval time;                  // on the host's clock
  Part phase = Part::forward;

  double launched() const { return launch != nullptr ? launch->begin : time.begin; }
};

class GpuTimeline {
 public:
  // Of a process that uses several GPUs it takes the busiest.
  GpuTimeline(const Trace& trace, const HostTimeline& host);

  std::uint32_t gpu = 0;
  int gpu_count = 0;
  std::vector<GpuWork> work;  // in the order in which it began
  // Each ends when the host's step has ended, and the GPU has done what was launched in it.
  std::vector<Interval> steps;
  // With the pauses between kernels that were already queued.
  std::array<Intervals, kComputeParts.size()> phases;
  Intervals stalls;  // longer pauses of that kind
  Intervals queued;  // while compute had been launched and had not begun

  // When the GPU had done all the compute that was launched before that time.
  double done_with(double host_time) const;

  template <class Wanted>
  Intervals time_in(const Wanted& wanted) const {
    std::vector<Interval> times;
    for (const GpuWork& each : work) {
      if (wanted(each.event->role)) times.push_back(each.time);
    }
    return Intervals(std::move(times));
  }

 private:
  void link_to_launches(const Trace& trace, const HostTimeline& host);
  void find_steps(const HostTimeline& host);
  void find_phases();

  std::vector<std::pair<double, double>> done_by_launch_;
};

// The figures of the whole file that docs/traces.md defines.
double idle_percent(const Trace& trace);
std::optional<double> overlap_percent(const Trace& trace);

}  // namespace lockstep::kineto
