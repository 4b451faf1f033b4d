// A rank's first steps, coarse enough to draw.
#pragma once

#include "engine/kineto/attribution.hpp"
#include "engine/record/timeline.hpp"

namespace lockstep::kineto {

// The lanes of compute and of the host, on the trace's own clock.
std::vector<TimelineEvent> outline_of(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu,
                                      const Attribution& attribution);

}  // namespace lockstep::kineto
