// The recurrent product with Hopper's wgmma. It has the register layout of mma.sync, but the tensor cores read B from
// shared memory themselves, once for four warps, where mma.sync has every warp load its own copy.
#pragma once

#include "kernels/lstm/fused/warp_product.cuh"

namespace lockstep::fused {

// wgmma and the copy engine see shared memory through the "async proxy", which ordinary stores are not ordered with.
__device__ inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

struct WarpgroupProduct {
  static constexpr bool kTakesSpilledWeights = false;

  template <Pass ThePass, int Chunks>
  __device__ static void multiply(const uint4 (&fragments)[Chunks][kChunkFragments], unsigned operand,
                                  Quad (&sums)[Chunks]) {
    // No swizzle: B is 8 x 8 blocks of 128 bytes, one after the other. A descriptor counts in 16 bytes.
    constexpr std::uint64_t kBlockStride = 128 / 16;
    const std::uint64_t descriptor = (operand & 0x3ffff) / 16 | kBlockStride << 16 | kBlockStride << 32;

#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) sums[chunk] = {};
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int fragment = 0; fragment < kChunkFragments; ++fragment) {
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        wgmma<ThePass>(fragments[chunk][fragment], descriptor + operand_offset<ThePass>(chunk, fragment) / 16,
                       sums[chunk]);
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
  }

  __device__ static void publish_operand() { fence_async_proxy(); }

 private:
  // Keeps the compiler from moving uses of the sums to where the tensor cores still own them.
  template <int Chunks>
  __device__ static void pin(Quad (&sums)[Chunks]) {
#pragma unroll
    for (int i = 0; i < Chunks * kQuad; ++i) asm volatile("" : "+f"(sums[i / kQuad][i % kQuad])::"memory");
  }

  template <Pass ThePass>
  __device__ static void wgmma(uint4 a, std::uint64_t b, Quad& sums) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, 1, 1, 1, %9;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"(ThePass == Pass::forward ? 1 : 0));
  }
};

}  // namespace lockstep::fused
