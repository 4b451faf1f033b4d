#pragma once

#include <string>

#include "comm/link/link.hpp"

namespace lockstep {

// A name, a rate and a latency, or else a file with the output of nccl-tests' all_reduce_perf or of `lockstep doctor`.
// Anything else is an InputError.
Link load_link(const std::string& spec);

}  // namespace lockstep
