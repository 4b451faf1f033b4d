// The two instructions of the recurrent product. The weights are the A operand and never leave their registers; the
// eight sequences of a tile are N.
//
// Hopper's wgmma is not used. It is built for wide products: at N = 8 it takes twice as long as mma.sync.
#pragma once

#include "kernels/runtime/elementwise.cuh"

namespace lockstep::fused {

// B for two products, 32 deep by 8 sequences. Lane l gives the address of sequence l % 8 at depth 8 (l / 8).
__device__ inline uint4 load_operand(unsigned address) {
  uint4 b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
               : "r"(address)
               : "memory");
  return b;
}
constexpr int kOperandBytes = 32 * 8 * 2;

// sums += a x the first or second half of b. Lane l has rows l / 4 and l / 4 + 8 of sequences 2 (l % 4) and the next.
__device__ inline void multiply_add(uint4 a, uint4 b, bool second_half, Quad& sums) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(second_half ? b.z : b.x), "r"(second_half ? b.w : b.y));
}

}  // namespace lockstep::fused
