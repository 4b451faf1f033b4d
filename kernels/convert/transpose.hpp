#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// Both matrices are fp32. Bound by memory bandwidth.
void transpose(ConstMatrix from, Matrix to, CudaStream& stream);

}  // namespace lockstep
