// A barrier in shared memory. It completes a phase when all its arrivals are in, and then starts the next.
// cuda::barrier wraps the same object, but cannot wait for a phase with a bound on its tries.
#pragma once

#include "kernels/lstm/fused/block.cuh"

namespace lockstep::fused {

__device__ inline void init_barrier(std::uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

// Publishes what this thread has written. One arrival a warp would do, but racecheck cannot follow that.
__device__ inline void arrive(std::uint64_t& barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(&barrier))
               : "memory");
}

// Phases count from 0, and a waiter is never more than one behind.
__device__ inline void wait_for_phase(const std::uint64_t& barrier, int phase) {
  spin_until([&] {
    unsigned complete = 0;
    asm volatile(
#if __CUDA_ARCH__ >= 900
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"  // sleeps
#else
        "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
#endif
        : "=r"(complete)
        : "r"(shared_address(&barrier)), "r"(phase & 1)
        : "memory");
    return complete != 0;
  });
}

}  // namespace lockstep::fused
