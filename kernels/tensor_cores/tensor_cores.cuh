// The two instructions of a 16-bit product on the tensor cores, for sm_75 and later. A warp multiplies a 16 x 16 matrix
// A by a 16 x 8 matrix B. Hopper's wgmma is not used: it is built for wide products, and at 8 columns takes twice as
// long.
#pragma once

#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::tensor_cores {

// Loads four 8 x 8 matrices from shared memory. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool Transposed = false>
__device__ uint4 load_operand(unsigned address) {
  uint4 loaded;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(loaded.x), "=r"(loaded.y), "=r"(loaded.z), "=r"(loaded.w)
                 : "r"(address)
                 : "memory");
  }
  return loaded;
}

// Adds a b to `sums`, of which lane l has rows l / 4 and l / 4 + 8 in column 2 (l % 4) and the next.
template <class Narrow>
__device__ void multiply_add(uint4 a, uint2 b, Quad& sums) {
#define LOCKSTEP_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ < 800
  // Turing has fp16 alone, and half the inner dimension.
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
      : LOCKSTEP_SUMS
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
#define LOCKSTEP_MMA(types)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : LOCKSTEP_SUMS                                                        \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (std::is_same_v<Narrow, __half>) {
    LOCKSTEP_MMA("f16.f16");
  } else {
    LOCKSTEP_MMA("bf16.bf16");
  }
#undef LOCKSTEP_MMA
#endif
#undef LOCKSTEP_SUMS
}

// One load holds B for two products. This takes its first or second half, in bf16.
__device__ inline void multiply_add(uint4 a, uint4 b, bool second_half, Quad& sums) {
  multiply_add<__nv_bfloat16>(a, second_half ? uint2{b.z, b.w} : uint2{b.x, b.y}, sums);
}

}  // namespace lockstep::tensor_cores
