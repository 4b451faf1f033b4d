// The hand-written GPU kernels around cuDNN.
#pragma once

#include "kernels/conv/conv.hpp"

namespace lockstep::conv {

// Whether the layer has one channel on one side, and on the other a number that the thin kernels take.
bool is_thin(const ConvShape& shape);
void thin_forward(const ConvForward& op, CudaStream& stream);
void thin_backward(const ConvBackward& op, CudaStream& stream);

// Each row of `from` is a matrix of `groups` rows, and `to` gets its transpose, or has it added. This leads from
// PyTorch's order of weights to cuDNN's, and back.
void transpose_rows(ConstMatrix from, Index groups, Matrix to, bool accumulate, CudaStream& stream);
// op.y = sums + op.bias, with the ReLU if the shape has one. It is used where cuDNN cannot fuse them.
void add_bias(ConstMatrix sums, const ConvForward& op, CudaStream& stream);

}  // namespace lockstep::conv
