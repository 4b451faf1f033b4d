// Some questions cannot be answered by watching: was the GPU busy between two events, and would a smaller share be any
// quicker? So after training a few steps are run again, with no exchange and a learning rate of zero.
#pragma once

#include "engine/profile/profiler.hpp"

namespace lockstep {

struct ReplaySetup {
  StepperPlan plan;  // the run's own
  StepperFactory make_stepper;
  StepperFactory make_faster_stepper;  // if the run did not use the fastest kernel
  ProfileDepth depth = ProfileDepth::on;
  int devices = 0;  // if ranks share GPUs, how many there are
};

// Fills in the rank's `replay`, and moves the time that the GPU was idle within spans to `launch`. Unless the depth is
// `deep`, it does only what the run calls for and what fits in a second or a twentieth of the run.
void replay_steps(Platform& platform, const ReplaySetup& setup, OwnProfile& own);

// The part of replay_steps that judges: `busy_ms` is the time of each span's kernels.
void separate_idle_time(OwnProfile& own, const std::map<SpanKey, double>& busy_ms);

// How much longer backward took beside the exchange than in the replay, which has none. It is at most the time for
// which the exchange ran beside it, and on a CPU the time for which the exchange had the core.
double contention_ms(const RankProfile& rank, DeviceKind device);

}  // namespace lockstep
