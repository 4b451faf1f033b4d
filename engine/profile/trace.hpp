// The steps that a run's timeline shows. It keeps the first and the latest, so its size is bounded however long the
// run.
#pragma once

#include <deque>

#include "comm/world/world.hpp"
#include "engine/record/profile.hpp"
#include "engine/record/timeline.hpp"

namespace lockstep {

class Trace {
 public:
  Trace(DeviceKind device, int ranks);

  // Called as soon as the host has seen the step end. `follows` says that no pause lies between it and the last.
  void add(const StepTimeline& timeline, Index step, bool follows);
  // This rank's events, on a clock that all ranks share. Communicates.
  std::vector<TimelineEvent> events(const World& world, const std::vector<LayerProfile>& layers) const;

 private:
  struct Step {
    StepTimeline timeline;
    Index number = 0;
    bool follows = false;
    Clock::time_point seen_done;
    double origin_ms = 0;  // when the device began it, on the host's clock
  };

  std::vector<Step> aligned_steps() const;
  std::vector<TimelineEvent> events_of(const Step& step, double least_wait_ms,
                                       const std::vector<LayerProfile>& layers) const;

  DeviceKind device_;
  std::size_t kept_at_each_end_;
  std::vector<Step> first_;
  std::deque<Step> latest_;
};

}  // namespace lockstep
