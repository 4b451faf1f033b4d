// Moves weights into the fused kernels' padded rows, and gradients back to PyTorch's.
#pragma once

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep::fused {

// Sizes that are not aligned pass through copies with zeros after each gate's rows, and after the columns.
void pad_weights(Geometry geometry, ConstMatrix weights, Matrix padded, CudaStream& stream);
void unpad_gradient(Geometry geometry, ConstMatrix padded, Matrix gradient, bool accumulate, CudaStream& stream);

// `parts` is [any, sum_cols].
void sum_bias_parts(Geometry geometry, ConstMatrix parts, const LstmTensors<Matrix>& gradients, bool accumulate,
                    CudaStream& stream);

}  // namespace lockstep::fused
