// A signal reaches the ranks at different steps, or only one of them, and their clocks differ. Yet all must stop, or
// pause for a checkpoint, at the same step. So about ten times a second, at a step they agreed on the time before, the
// hosts take a poll. It takes microseconds, and the device has steps queued meanwhile.
#pragma once

#include "comm/world/world.hpp"

namespace lockstep {

struct Requests {
  bool stop = false;
  bool checkpoint = false;
};

class RankPoll {
 public:
  RankPoll(const World& world, Index step) : world_(world), last_step_(step) {}

  bool is_due(Index step) const { return step >= last_step_ + interval_; }
  // Communicates. Returns what any rank has requested.
  Requests take(Index step, Requests own);

 private:
  const World& world_;
  Index last_step_;
  Index interval_ = 1;
  Clock::time_point last_time_ = Clock::now();
};

}  // namespace lockstep
