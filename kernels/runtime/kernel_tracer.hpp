// Events show when a stream passed a point, but not whether the GPU was busy on the way there. CUPTI does. It slows
// every launch and keeps Nsight from attaching, so it never runs during training.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/runtime/device.hpp"

namespace lockstep {

struct KernelRun {
  std::string name;
  double begin_ms = 0;  // since the tracer was opened
  double end_ms = 0;
};

class KernelTracer : public Immovable {
 public:
  // The kernels, fills and copies within the GPU that have ended since the last call.
  virtual std::vector<KernelRun> take() = 0;
};

// Only one may be open at a time. If CUPTI is unavailable, this throws a std::runtime_error with the reason.
std::unique_ptr<KernelTracer> open_kernel_tracer();

}  // namespace lockstep
