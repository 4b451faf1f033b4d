// A head with a few outputs over a few rows is far too little work for a GPU, so its time is its number of launches.
// These take one each, where cuBLAS and the bias's sum take up to six together.
#pragma once

#include "kernels/gemm/linear.hpp"

namespace lockstep {

void run_narrow_on_cuda(const LinearForward& op, CudaStream& stream);
void run_narrow_on_cuda(const LinearBackward& op, CudaStream& stream);

}  // namespace lockstep
