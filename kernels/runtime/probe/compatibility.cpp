#include "kernels/runtime/probe/compatibility.hpp"

#include <fmt/format.h>

#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr int kTuring = 75;

}  // namespace

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version / 10 % 100); }

std::string library_version_text(int version) {
  // Before cuDNN 9 and NCCL 2.9, the minor version had one digit.
  const int major = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

std::string why_toolkit_cannot_serve(int toolkit, const std::string& gpu, int compute_capability) {
  if (toolkit < 13000 || compute_capability >= kTuring) return "";
  return fmt::format("{} (sm_{}) is too old for CUDA {}; build with a CUDA 12 toolkit, or use {} cpu", gpu,
                     compute_capability, toolkit / 1000, setting::kDevice);
}

std::string why_cudnn_cannot_serve(int cudnn, const std::string& gpu, int compute_capability) {
  if (cudnn < 91100 || compute_capability >= kTuring) return "";
  return fmt::format("{} (sm_{}) is too old for cuDNN {}; install cuDNN 9.10, or run an LSTM with {} stepwise", gpu,
                     compute_capability, library_version_text(cudnn), setting::kLstmKernel);
}

std::string why_nccl_cannot_serve(int nccl, const std::string& gpu, int compute_capability) {
  // Earlier kernels ask for more shared memory than an RTX 50 card has.
  constexpr int kForRtx50 = 22602;
  constexpr int kWithBlockLimit = 21700;
  const bool rtx50 = compute_capability >= 120;
  if (nccl >= (rtx50 ? kForRtx50 : kWithBlockLimit)) return "";
  return fmt::format("NCCL {} is too old {}; install {} or later, or use another {}", library_version_text(nccl),
                     rtx50 ? fmt::format("for {} (sm_{})", gpu, compute_capability) : "to limit its share of the GPU",
                     library_version_text(rtx50 ? kForRtx50 : kWithBlockLimit), setting::kComm);
}

std::string explain_refused_ptx(int driver, int toolkit) {
  return fmt::format(
      "this build has no machine code for this GPU, and the driver (for CUDA {}) cannot compile the PTX of CUDA {}; "
      "update the driver, or build again on this machine after `cmake -U CMAKE_CUDA_ARCHITECTURES build`",
      cuda_version_text(driver), cuda_version_text(toolkit));
}

std::string advice_for_nccl_error(const std::string& message) {
  if (message.find("invalid device ordinal") == std::string::npos) return "";
  return fmt::format(
      " This happens when a rank cannot see the GPUs of the others on its machine. Under Slurm, ask for {} in place of "
      "{}. Failing that, NCCL_P2P_DISABLE=1 sends the gradients through the host.",
      setting::kGpusPerNode, setting::kGpusPerTask);
}

}  // namespace lockstep
