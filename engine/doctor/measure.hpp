#pragma once

#include "engine/doctor/readings.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::doctor {

// All ranks call this together, and each gets the readings of all. It takes a few seconds.
Readings take_readings(const World& world, const PlatformOptions& options);

// Measures the rank's `gpus`, one after the other, and the copies between each two of them. A GPU that fails keeps the
// reason, and the others are still measured. It leaves each GPU afterwards, for the rank that trains on it.
void measure_gpus(RankReadings& rank, const Nvml& nvml);

// Returns the GB/s of a copy on a stream of `from`.
double measure_copy_between(Device& from, Device& to);

}  // namespace lockstep::doctor
