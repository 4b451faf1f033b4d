#pragma once

#include "engine/profile/replay.hpp"
#include "engine/record/run_record.hpp"

namespace lockstep {

// Ends a run's measurements: replays steps where that is needed, and brings all ranks' profiles and timelines together
// in rank 0's record. The run's stepper is destroyed first, to make room. Communicates.
void gather_measurements(Platform& platform, Profiler& profiler, std::unique_ptr<Stepper> stepper, ReplaySetup replay,
                         RunRecord& record);

}  // namespace lockstep
