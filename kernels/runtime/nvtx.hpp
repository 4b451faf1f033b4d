// Names the spans for Nsight. With no tool attached, a call costs a few nanoseconds.
#pragma once

#include <cstdint>

namespace lockstep {

std::uint64_t begin_nvtx_range(const char* name, int detail);
void end_nvtx_range(std::uint64_t range);

}  // namespace lockstep
