// The two variants that take a step at a time. The others are in fused/. All but the first exist only in a CUDA build.
#pragma once

#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

// The simple version, for any shape, precision and device.
std::unique_ptr<LstmKernel> make_stepwise_lstm(const LstmShape& shape, Stream& stream);

// cuDNN's LSTM is the baseline, and the fallback where the fused kernels do not fit.
std::string why_cudnn_unsupported(const LstmShape& shape);
std::unique_ptr<LstmKernel> make_cudnn_lstm(const LstmShape& shape, CudaStream& stream);

}  // namespace lockstep
