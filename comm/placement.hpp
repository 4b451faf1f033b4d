// Gives each rank its device, and picks the collective that can join those devices.
#pragma once

#include <optional>

#include "comm/collective.hpp"

namespace lockstep {

enum class CommKind { nccl, mpi };

// An empty optional means "auto".
struct PlacementOptions {
  std::optional<DeviceKind> device;
  std::optional<int> threads;
  std::optional<CommKind> comm;
  double timeout_seconds = 600;
};

struct Placement {
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> collective;  // null on one rank
  int lowest_compute_capability = 0;       // over all ranks
  std::vector<std::string> notes;          // what the user should know about the outcome
};

// A rank takes the GPU whose number is its place on its machine, wrapping round if there are too few.
// Communicates. What cannot be had is a SharedFailure.
Placement place_ranks(const World& world, const PlacementOptions& options);

}  // namespace lockstep
