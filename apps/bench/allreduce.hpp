#pragma once

#include "apps/bench/system.hpp"

namespace lockstep::bench {

// The exchange that training uses, on the device's memory. Then the handwritten ring beside MPI's own, on the host's.
std::vector<Row> time_allreduces(const SystemRig& rig, Index bytes);

}  // namespace lockstep::bench
