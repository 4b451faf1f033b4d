#pragma once

#include "engine/bench/system.hpp"

namespace lockstep::bench {

// The exchange that training uses, on the device's memory.
Row time_exchange(const SystemRig& rig, Index bytes);

// That, and then the handwritten ring beside MPI's own, on the host's.
std::vector<Row> time_allreduces(const SystemRig& rig, Index bytes);

}  // namespace lockstep::bench
