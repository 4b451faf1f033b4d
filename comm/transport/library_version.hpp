#pragma once

#include <string>

namespace lockstep {

// Such as "NCCL 2.28.3". It needs no GPU and no peer, but only a CUDA build has it.
std::string nccl_version();

}  // namespace lockstep
