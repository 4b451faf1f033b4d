// The two instructions of a bf16 product on the tensor cores, for sm_80 and later. A warp multiplies a 16 x 16 matrix A
// by a 16 x 8 matrix B. Hopper's wgmma is not used: it is built for wide products, and at 8 columns takes twice as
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

// One load holds B for two products. This adds a times its first or second half to `sums`, of which lane l has rows
// l / 4 and l / 4 + 8 in column 2 (l % 4) and the next.
__device__ inline void multiply_add(uint4 a, uint4 b, bool second_half, Quad& sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(second_half ? b.z : b.x), "r"(second_half ? b.w : b.y));
}

}  // namespace lockstep::tensor_cores
