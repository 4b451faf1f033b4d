// What each variant of the LSTM provides to variants.cpp. All but the first exist only in a CUDA build.
#pragma once

#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

// The simple version, for any shape, precision and device.
std::unique_ptr<LstmKernel> make_stepwise_lstm(const LstmShape& shape, Stream& stream);

// cuDNN's LSTM is the baseline, and the fallback where the fused kernels do not fit.
std::string why_cudnn_unsupported(const LstmShape& shape);
std::unique_ptr<LstmKernel> make_cudnn_lstm(const LstmShape& shape, CudaStream& stream);

// The fused kernel for sm_80 and later, whose blocks exchange h through the L2 cache.
std::string why_persistent_does_not_fit(const LstmShape& shape, const DeviceInfo& limits);
std::unique_ptr<LstmKernel> make_persistent_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream);

// The fused kernel for Hopper, whose blocks write h straight into each other's shared memory.
std::string why_cluster_does_not_fit(const LstmShape& shape, const DeviceInfo& limits);
std::unique_ptr<LstmKernel> make_cluster_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream);

}  // namespace lockstep
