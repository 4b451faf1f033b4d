#include <nccl.h>

#include "comm/transport/library_version.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/compatibility.hpp"

namespace lockstep {

int nccl_version_number() {
  int version = 0;
  if (ncclGetVersion(&version) != ncclSuccess) throw std::runtime_error("NCCL does not give its version");
  return version;
}

std::string nccl_version() { return "NCCL " + library_version_text(nccl_version_number()); }

void require_nccl_to_serve(const DeviceInfo& gpu) {
  const std::string unserved = why_nccl_cannot_serve(nccl_version_number(), gpu.name, gpu.compute_capability);
  if (!unserved.empty()) throw InputError(unserved);
}

}  // namespace lockstep
