// Which GPUs the versions of NVIDIA's libraries serve. Each function returns a reason and its remedy, or an empty text
// if all is well. The libraries' own errors name none of these causes.
#pragma once

#include <string>

namespace lockstep {

// As the libraries number themselves: 13000 is CUDA 13.0, 91301 is cuDNN 9.13.1 and 22803 is NCCL 2.28.3.
std::string cuda_version_text(int version);
std::string library_version_text(int version);

std::string why_toolkit_cannot_serve(int toolkit, const std::string& gpu, int compute_capability);
std::string why_cudnn_cannot_serve(int cudnn, const std::string& gpu, int compute_capability);
std::string why_nccl_cannot_serve(int nccl, const std::string& gpu, int compute_capability);

// For a driver that refuses this build's PTX, which it compiles when the build has no machine code for the GPU.
std::string explain_refused_ptx(int driver, int toolkit);
// What to add to an error of NCCL's. It begins with a space.
std::string advice_for_nccl_error(const std::string& message);

}  // namespace lockstep
