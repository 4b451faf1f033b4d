// This is apart from the other probes, which the Python package builds without cuDNN.
#include <cudnn.h>

#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {

int cudnn_version() { return static_cast<int>(cudnnGetVersion()); }

}  // namespace lockstep
