// trace.json, in the format that Perfetto and Chrome open. It keeps the first steps and the latest, so its size is
// bounded however long the run.
#pragma once

#include <deque>
#include <string>

#include "comm/world/world.hpp"
#include "engine/record/account.hpp"

namespace lockstep {

class Trace {
 public:
  Trace(DeviceKind device, int ranks);

  // Called as soon as the host has seen the step end. `follows` says that no pause lies between it and the last.
  void add(const StepTimeline& timeline, Index step, bool follows);
  // Communicates. The text is on every rank; `note` is added to each rank's name.
  std::string json(const World& world, const std::vector<std::string>& layer_names, const std::string& note) const;

 private:
  struct Step {
    StepTimeline timeline;
    Index number = 0;
    bool follows = false;
    Clock::time_point seen_done;
    double origin_ms = 0;  // when the device began it, on the host's clock
  };

  std::vector<Step> aligned_steps() const;
  std::string events_of(const Step& step, int rank, double least_wait_ms, double shift_ms,
                        const std::vector<std::string>& layer_names) const;

  DeviceKind device_;
  std::size_t kept_at_each_end_;
  std::vector<Step> first_;
  std::deque<Step> latest_;
};

}  // namespace lockstep
