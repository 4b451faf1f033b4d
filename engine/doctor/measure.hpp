#pragma once

#include "engine/doctor/readings.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::doctor {

// Communicates, and gives every rank all ranks' readings. It takes a few seconds.
Readings take_readings(const World& world, const PlatformOptions& options);

}  // namespace lockstep::doctor
