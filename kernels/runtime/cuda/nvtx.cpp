#include <nvtx3/nvToolsExt.h>

#include "kernels/runtime/nvtx.hpp"

namespace lockstep {

std::uint64_t begin_nvtx_range(const char* name, int detail) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  range.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  range.payload.iValue = detail;
  return nvtxRangeStartEx(&range);
}

void end_nvtx_range(std::uint64_t range) { nvtxRangeEnd(range); }

}  // namespace lockstep
