#include "comm/placement/transport_choice.hpp"

#include "comm/transport/checked_sum.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

// The transport that asks less of the machine.
CommKind next_to_try(CommKind failed, const World& world) {
  return world.on_one_machine() && failed != CommKind::host ? CommKind::host : CommKind::mpi;
}

}  // namespace

std::vector<CommKind> transports_for(DeviceKind device, bool one_machine) {
  std::vector<CommKind> kinds;
  if (device == DeviceKind::cuda) kinds.push_back(CommKind::nccl);
  if (device == DeviceKind::cuda && one_machine) kinds.push_back(CommKind::ipc);
  if (one_machine) kinds.push_back(CommKind::host);
  kinds.push_back(CommKind::mpi);
  return kinds;
}

std::unique_ptr<Transport> first_working_transport(const World& world, Device& device, double timeout_seconds,
                                                   std::span<const CommKind> candidates, const TransportMaker& make,
                                                   std::vector<std::string>& notes) {
  require(!candidates.empty(), "there is a transport to try");
  for (std::size_t tried = 0;; ++tried) {
    const CommKind kind = candidates[tried];
    try {
      std::unique_ptr<Transport> transport = make(kind);
      require_right_sums(world, *transport, device, timeout_seconds);
      return transport;
    } catch (const SharedFailure& failure) {
      const std::string why =
          fmt::format("{} {} does not work here: {}", setting::kComm, name_of(kind), failure.what());
      if (tried + 1 < candidates.size()) {
        notes.push_back(fmt::format("{}. The run falls back to {}.", why, name_of(candidates[tried + 1])));
        continue;
      }
      const CommKind other = next_to_try(kind, world);
      throw SharedFailure(other == kind ? why : fmt::format("{}; try {} {}", why, setting::kComm, name_of(other)),
                          failure.exit_status());
    }
  }
}

}  // namespace lockstep
