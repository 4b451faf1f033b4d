// Equal parts of one GPU. Processes take turns on a GPU, unless they go through NVIDIA's Multi-Process Service (MPS),
// which runs their kernels at the same time and can limit each to a share of the multiprocessors.
#pragma once

#include <cstdio>

#include "apps/diagnose/child_process.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep::split {

// The UUID of the first visible GPU, as CUDA_VISIBLE_DEVICES takes it. If it cannot be split, that is an InputError.
std::string find_gpu_to_split();

// Owns a private MPS daemon, which stops when this is destroyed or the program dies, by whatever signal.
class SplitGpu : public Immovable {
 public:
  // Without MPS it throws an InputError.
  SplitGpu(std::string uuid, int parts);
  ~SplitGpu() override;

  // A process that starts with these changes runs on one part.
  diagnose::EnvironmentChanges environment() const;
  // From the logs of the daemon and its server. Each begins with a line break.
  std::string logged_failures() const;

 private:
  std::string uuid_;
  int parts_;
  std::optional<diagnose::ChildProcess> keeper_;
  Handle<std::FILE*, std::fclose> keeper_input_;
  std::filesystem::path folder_;
};

}  // namespace lockstep::split
