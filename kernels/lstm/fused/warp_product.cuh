// The recurrent product with mma.sync, which every GPU from sm_80 on has. The weights are the A operand and never
// leave their registers; the eight sequences are N. Each warp reads all of B from shared memory for itself.
#pragma once

#include "kernels/lstm/fused/block.cuh"

namespace lockstep::fused {

// Bytes of B for one fragment: 16 deep by 8 sequences.
constexpr int kOperandBytes = 16 * kTileSequences * 2;

// Forward, each chunk has its own 128 units of h. Backward, all chunks share the block's 128 gate gradients.
template <Pass ThePass>
__device__ constexpr int operand_offset(int chunk, int fragment) {
  return ((ThePass == Pass::forward ? chunk * kChunkFragments : 0) + fragment) * kOperandBytes;
}

struct WarpProduct {
  static constexpr bool kTakesSpilledWeights = true;

  // sums[chunk] = fragments[chunk] x B. The chunks are interleaved, since each mma waits for the one before on its sum.
  template <Pass ThePass, int Chunks>
  __device__ static void multiply(const uint4 (&fragments)[Chunks][kChunkFragments], unsigned operand,
                                  Quad (&sums)[Chunks]) {
    const unsigned own_row = operand + lane_id() * 16;
#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) sums[chunk] = {};
#pragma unroll
    for (int fragment = 0; fragment < kChunkFragments; fragment += 2) {
      uint4 b[Chunks];
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        const bool same_as_first = ThePass == Pass::backward && chunk > 0;
        b[chunk] = same_as_first ? b[0] : load_two<ThePass>(own_row + operand_offset<ThePass>(chunk, fragment));
        mma(fragments[chunk][fragment], b[chunk].x, b[chunk].y, sums[chunk]);
      }
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        mma(fragments[chunk][fragment + 1], b[chunk].z, b[chunk].w, sums[chunk]);
      }
    }
  }

  // A barrier is all that ldmatrix needs to see ordinary stores.
  __device__ static void publish_operand() {}

 private:
  // h has the sequences side by side, and the gate gradients have the depth side by side.
  template <Pass ThePass>
  __device__ static uint4 load_two(unsigned address) {
    uint4 b;
    if constexpr (ThePass == Pass::forward) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(b.x), "=r"(b.y), "=r"(b.z), "=r"(b.w)
                   : "r"(address)
                   : "memory");
    }
    return b;
  }

  __device__ static void mma(uint4 a, unsigned b0, unsigned b1, Quad& sums) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  }
};

}  // namespace lockstep::fused
