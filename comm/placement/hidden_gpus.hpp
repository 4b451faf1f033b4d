// A scheduler can show each rank its own GPU alone. Copies straight from GPU to GPU may then fail.
#pragma once

#include <span>

#include "comm/world/world.hpp"

namespace lockstep {

// GPUs go by their identities.
struct GpuSight {
  std::string machine;
  std::string own;
  std::vector<std::string> visible;
};

// Returns a note for the user, which is empty if each rank sees the GPUs of all ranks on its machine.
std::string hidden_gpus_note(std::span<const GpuSight> ranks);
// Communicates.
std::string hidden_gpus_note(const World& world, const DeviceInfo& own);

}  // namespace lockstep
