#pragma once

#include "engine/doctor/readings.hpp"

namespace lockstep::doctor {

// Measures the rank's `gpus`, one after the other, and the copies between each two of them. A GPU that fails keeps the
// reason, and the others are still measured.
void measure_gpus(RankReadings& rank, const Nvml& nvml);

// In GB/s, on a stream of `from`.
double measure_copy_between(Device& from, Device& to);

}  // namespace lockstep::doctor
