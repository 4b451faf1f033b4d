#pragma once

#include <span>

#include "comm/transport/transport.hpp"

namespace lockstep {

// Those that could join such ranks, if the machine lets them.
std::vector<CommKind> transports_for(DeviceKind device, bool one_machine);

using TransportMaker = std::function<std::unique_ptr<Transport>(CommKind)>;

// Returns the first of the candidates that can be made and gives right sums, and adds a note on each one before it. All
// ranks call this together. If none serves, that is a SharedFailure which says why.
std::unique_ptr<Transport> first_working_transport(const World& world, Device& device, double timeout_seconds,
                                                   std::span<const CommKind> candidates, const TransportMaker& make,
                                                   std::vector<std::string>& notes);

}  // namespace lockstep
