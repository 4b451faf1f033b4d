#pragma once

#include "engine/profile/account.hpp"
#include "engine/train/stepper.hpp"

namespace lockstep {

enum class ProfileDepth { off, on, deep };

// Turns the timelines of a run's steps into its profile.
class Profiler {
 public:
  Profiler(Platform& platform, const ParameterStore& /*parameters*/) : platform_(platform), ledger_(platform.world()) {}

  // Steps are timed between these two. The device is idle at both, and what lies outside belongs to no step.
  void resume() { platform_.spans().start(); }
  void pause() { platform_.spans().stop(); }
  // Every rank adds the same steps, in order. Those of the warm-up are not `timed`.
  void add(const StepTimeline& timeline, const QueuedSteps& /*steps*/, Index /*first_step*/, bool timed) {
    if (timed) ledger_.add(account_for(timeline, platform_.device().info().kind));
  }
  std::vector<Account> accounts() { return ledger_.means(); }

 private:
  Platform& platform_;
  Ledger ledger_;
};

}  // namespace lockstep
