#pragma once

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

// Blocks a stream for a known time. It simulates a link or a slow rank.
struct Delay {
  double ms = 0;
  // On a GPU, it meanwhile occupies this many multiprocessors as NCCL's allreduce does. With 0 it leaves them all free.
  int multiprocessors = 0;
  bool as_cluster = false;  // they all lie in one GPC, which needs sm_90

  void validate() const { require(ms >= 0, "Delay: time runs forwards"); }
};

void run_on_cpu(const Delay& op, int threads);
void run_on_cuda(const Delay& op, CudaStream& stream);

}  // namespace lockstep
