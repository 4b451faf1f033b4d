// The version of NCCL that was loaded. These need no GPU and no peer, but only a CUDA build has them.
#pragma once

#include <string>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Such as 22803, and "NCCL 2.28.3".
int nccl_version_number();
std::string nccl_version();

// Throws an InputError if it is too old.
void require_nccl_to_serve(const DeviceInfo& gpu);

}  // namespace lockstep
