// Measurements that are too many or too small to start a trainer for each.
#pragma once

#include "apps/cases/lab.hpp"
#include "comm/world/world.hpp"

namespace lockstep::classic {

std::vector<double> measure_staged_copies(const World& world, DeviceKind device, const std::vector<Index>& bytes);
StepGrid measure_attention(const World& world, const AttentionSweep& sweep);

}  // namespace lockstep::classic
