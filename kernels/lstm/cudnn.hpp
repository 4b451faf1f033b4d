#pragma once

#include "kernels/lstm/lstm.hpp"

namespace lockstep {

class CudaStream;

// The library's LSTM: the baseline, and the fallback where the fused kernels do not fit.
std::string why_cudnn_unsupported(const LstmShape& shape);
std::unique_ptr<LstmKernel> make_cudnn_lstm(const LstmShape& shape, CudaStream& stream);

}  // namespace lockstep
