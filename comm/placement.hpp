// Gives each rank its device, and picks the collective that can join those devices.
#pragma once

#include <optional>

#include "comm/collective.hpp"
#include "comm/modelled_link.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep {

enum class CommKind { nccl, mpi };

// An empty optional means "auto".
struct PlacementOptions {
  std::optional<DeviceKind> device;
  std::optional<int> threads;
  std::optional<CommKind> comm;
  double timeout_seconds = 600;
  std::optional<Rehearsal> rehearsal;
};

struct Placement {
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> collective;  // null on one rank
  int lowest_compute_capability = 0;       // over all ranks
  Clock::time_point device_opened;         // what follows is connecting the ranks
  std::vector<std::string> notes;          // what the user should know about the outcome
};

// A rank takes the GPU whose number is its place on its machine, wrapping round if there are too few.
// Communicates. What cannot be had is a SharedFailure.
Placement place_ranks(const World& world, const PlacementOptions& options);

}  // namespace lockstep
