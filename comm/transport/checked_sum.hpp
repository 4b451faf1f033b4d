#pragma once

#include "comm/transport/transport.hpp"

namespace lockstep {

// Some machines claim peer access and then deliver wrong data. So a transport first sums numbers whose sum is known,
// with each of its collectives. It communicates, and a wrong result on any rank is a SharedFailure.
void require_right_sums(const World& world, Transport& transport, Device& device, double timeout_seconds);

}  // namespace lockstep
