// How the threads of a fused kernel wait for each other.
#pragma once

#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {

__device__ inline int lane_id() { return threadIdx.x % kWarpThreads; }
__device__ inline int warp_id() { return threadIdx.x / kWarpThreads; }
// The shuffle tells the compiler that a whole warp takes the same branch.
__device__ inline int uniform_warp_id() { return __shfl_sync(kAllLanes, warp_id(), 0); }

// Hides how a value was made. The compiler then keeps it in a register, and does not work it out again after a wait.
__device__ inline int kept(int value) { return __shfl_sync(kAllLanes, value, lane_id()); }

template <class T>
__device__ T* kept_in_shared(T* pointer) {
  return static_cast<T*>(__cvta_shared_to_generic(static_cast<unsigned>(kept(shared_address(pointer)))));
}

// Has a place in shared memory worked out here. The compiler would put that off until after the next wait.
template <class T>
__device__ T* early(T* pointer) {
  unsigned address = shared_address(pointer);
  asm volatile("" : "+r"(address));
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// Blocks wait for each other by spinning. A bug or a lost block must end as a launch error, not as a hung card.
// The limit is in tries, not in time, which also passes while another process has the GPU. Depending on the kind of
// wait, it amounts to seconds, or a minute or two.
template <class Arrived>
__device__ __forceinline__ void spin_until(const Arrived& arrived) {
  constexpr int kMostTries = 1 << 26;
#pragma unroll 1
  for (int tries = 0; !arrived(); ++tries) {
    if (tries == kMostTries) __trap();
  }
}

// An mbarrier lies in shared memory, from sm_80 on. It completes a phase when all its arrivals are in, and then starts
// the next. cuda::barrier wraps the same object, but cannot wait for a phase with a bound on its tries.
__device__ inline void init_barrier(std::uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

// Publishes what this thread has written.
__device__ inline void arrive(unsigned barrier, bool wanted = true) {
  asm volatile(
      "{ .reg .b64 state; .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(
          barrier),
      "r"(static_cast<int>(wanted))
      : "memory");
}

// On Hopper, a phase can also wait for this many bytes of asynchronous copies.
__device__ inline void arrive_and_expect(unsigned barrier, int bytes, bool wanted = true) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1; }" ::"r"(
          barrier),
      "r"(bytes), "r"(static_cast<int>(wanted))
      : "memory");
}

// Phases count from 0, and a waiter is never more than one behind.
__device__ inline void wait_for_phase(unsigned barrier, int phase) {
  spin_until([&] {
    unsigned complete = 0;
    asm volatile(
#if __CUDA_ARCH__ >= 900
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"  // sleeps
#else
        "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
#endif
        : "=r"(complete)
        : "r"(barrier), "r"(phase & 1)
        : "memory");
    return complete != 0;
  });
}

// Every warp starts with the same number of registers. Code built for sm_90a can move them to the warps that need them.
template <int Registers>
__device__ void raise_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
#endif
}
template <int Registers>
__device__ void lower_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
#endif
}

}  // namespace lockstep::fused
