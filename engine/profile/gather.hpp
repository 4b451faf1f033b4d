#pragma once

#include "engine/profile/replay.hpp"

namespace lockstep {

// Ends a run's measurements: replays steps where that is needed, and brings all ranks' profiles together. The run's
// stepper is destroyed first, to make room. Communicates.
RunProfile gather_profile(Platform& platform, Profiler& profiler, std::unique_ptr<Stepper> stepper, ReplaySetup replay);

}  // namespace lockstep
