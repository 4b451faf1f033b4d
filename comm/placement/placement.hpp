// Gives each rank its device, and picks the transport that can join those devices.
#pragma once

#include <future>
#include <optional>

#include "comm/link/link.hpp"
#include "comm/placement/gpu_sharing.hpp"
#include "comm/transport/transport.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep {

constexpr double kDefaultTimeoutSeconds = 600;

// An empty optional means "auto".
struct PlacementOptions {
  std::optional<DeviceKind> device;
  std::optional<int> threads;
  std::optional<CommKind> comm;
  double timeout_seconds = kDefaultTimeoutSeconds;
  std::optional<Rehearsal> rehearsal;
  bool sends_little = false;  // the exchange compresses, so NCCL needs little of the GPU
};

struct Placement {
  std::unique_ptr<Device> device;
  std::unique_ptr<Transport> transport;  // null on one rank
  std::vector<DeviceInfo> devices;       // every rank's kind, name and limits
  GpuSharing sharing;
  Clock::time_point device_opened;  // what follows is connecting the ranks
  std::vector<std::string> notes;   // what the user should know about the outcome
};

// A rank takes the GPU whose number is its place on its machine, wrapping round if there are too few.
// All ranks call this together. A device or transport that is unavailable is a SharedFailure.
Placement place_ranks(const World& world, const PlacementOptions& options);

// Starts the driver and the context of the GPU that this rank is likely to take, on another thread, so that data can be
// read meanwhile. It does not communicate, and leaves any failure for place_ranks to meet again.
[[nodiscard]] std::future<void> start_opening_gpu(const World& world, const PlacementOptions& options);

}  // namespace lockstep
