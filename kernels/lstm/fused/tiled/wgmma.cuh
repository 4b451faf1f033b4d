// Hopper's instructions for large products. Four warps multiply two operands that lie in shared memory, while their
// threads go on, and one thread can copy a whole operand there.
#pragma once

#include "kernels/lstm/fused/waiting.cuh"

namespace lockstep::fused::tiled {

// The copy counts its bytes on the barrier.
__device__ inline void copy_to_shared(unsigned to, const void* from, int bytes, unsigned barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier)
               : "memory");
}

template <class Element>
__device__ void prefetch_range(const Element* first, int count) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(count * int{sizeof(Element)}) : "memory");
}

// A thread's part of a 64 x 128 result. Lane l of warp w has the rows 16 w + l / 4 and 8 further. Values 4 j to 4 j + 3
// are the columns 8 j + 2 (l % 4) and the next, of the first row and then of the second.
struct Accumulator {
  float values[64];

  // Keeps the compiler from moving its own use of the registers across a wait.
  __device__ void pin() {
#pragma unroll
    for (float& value : values) asm volatile("" : "+f"(value)::"memory");
  }
};

// An operand's rows are 128 swizzled bytes. It is named by its address in units of 16 bytes, and the rest of its
// descriptor is always the same.
constexpr int kAddressUnit = 16;
__device__ inline std::uint64_t describe(unsigned operand) {
  constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
  constexpr std::uint64_t kEightRows = std::uint64_t{1024 / kAddressUnit} << 32;
  return kSwizzle128 | kEightRows | operand;
}

#define LOCKSTEP_EIGHT(i)                                                                                     \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])
#define LOCKSTEP_WGMMA(types)                                                                                         \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32." types        \
               " {"                                                                                                   \
               "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
               "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, " \
               "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, " \
               "%62, %63 "                                                                                            \
               "}, %64, %65, add, 1, 1, 0, 0; }"                                                                      \
               : LOCKSTEP_EIGHT(0), LOCKSTEP_EIGHT(8), LOCKSTEP_EIGHT(16), LOCKSTEP_EIGHT(24), LOCKSTEP_EIGHT(32),    \
                 LOCKSTEP_EIGHT(40), LOCKSTEP_EIGHT(48), LOCKSTEP_EIGHT(56)                                           \
               : "l"(describe(a)), "l"(describe(b)), "r"(static_cast<int>(add)))

// Starts sums = a b^T, or sums += a b^T, over 16 values of each row.
template <class Narrow>
__device__ __forceinline__ void start_product(unsigned a, unsigned b, Accumulator& sums, bool add) {
  float(&d)[64] = sums.values;
  if constexpr (std::is_same_v<Narrow, __half>) {
    LOCKSTEP_WGMMA("f16.f16");
  } else {
    LOCKSTEP_WGMMA("bf16.bf16");
  }
}

#undef LOCKSTEP_WGMMA
#undef LOCKSTEP_EIGHT

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int LaterGroups>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LaterGroups) : "memory");
}

}  // namespace lockstep::fused::tiled
