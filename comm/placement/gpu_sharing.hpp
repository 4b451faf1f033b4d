#pragma once

#include "comm/world/world.hpp"

namespace lockstep {

// How the ranks lie on the GPUs. On CPUs it is left as it is here.
struct GpuSharing {
  int ranks = 0;
  int gpus = 0;
  bool parts = false;  // each rank has a part of a GPU to itself, and the parts compute at the same time

  bool take_turns() const { return gpus < ranks && !parts; }
  // What that means for the run's figures. It is empty if each rank has a whole GPU.
  std::string note(const DeviceInfo& own) const;
};

// Each rank's GPU, and its percentage of it.
GpuSharing gpu_sharing_of(const std::vector<std::string>& identities, const std::vector<double>& percents);
// Communicates.
GpuSharing find_gpu_sharing(const World& world, const DeviceInfo& own);

}  // namespace lockstep
