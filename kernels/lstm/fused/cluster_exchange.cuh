// The blocks of a group are one Hopper cluster, and write straight into each other's shared memory. Each store counts
// its bytes on an mbarrier beside the inbox, and the receiver sleeps on that until the whole message is there.
//
// Each tile has two inboxes, used in turn. Message n + 2 cannot overwrite n too early: its sender first needs message
// n + 1 from every block, and a block completes that only after all its warps have read n.
#pragma once

#include <cooperative_groups.h>

#include "kernels/lstm/fused/backward.cuh"
#include "kernels/lstm/fused/forward.cuh"
#include "kernels/lstm/fused/warpgroup_product.cuh"

namespace lockstep::fused {

// In both passes a block sends each block 512 bytes a turn.
constexpr int kSliceBytes = kBlockUnits * kUnitBytes;

class ClusterInboxes {
 public:
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry geometry, int tiles) {
    return kBarrierBytes + 2 * tiles * (h_bytes(geometry) + kSliceBytes);
  }
  static std::size_t mailbox_bytes(Geometry /*geometry*/, const Wave& /*wave*/) { return 0; }

  __device__ ClusterInboxes(const RecurrenceArguments& arguments, std::byte* shared)
      : shared_(shared), address_(shared_address(shared)), inbox_bytes_(h_bytes(arguments.geometry) + kSliceBytes) {
    // An inbox is whole chunks. No block writes what lies past the last block's slice, and it must read as zero.
    const int inboxes = 2 * arguments.wave.tiles_per_group();
    for (int word = threadIdx.x; word < inboxes * inbox_bytes_ / 16; word += kThreads) {
      reinterpret_cast<uint4*>(shared + kBarrierBytes)[word] = {};
    }
    if (threadIdx.x < inboxes) {
      const unsigned barrier = address_ + threadIdx.x * 8;
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
      expect_message(barrier);
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    fence_async_proxy();
    cooperative_groups::this_cluster().sync();
  }

  // A block's shared memory must outlive every transfer that touches it.
  __device__ void finish() const { cooperative_groups::this_cluster().sync(); }

 protected:
  static constexpr int kBarrierBytes = 2 * kMaxTiles * 8;

  __device__ int inbox_offset(int tile, int message) const {
    return kBarrierBytes + (tile * 2 + (message & 1)) * inbox_bytes_;
  }
  __device__ unsigned barrier_of(int tile, int message) const { return address_ + (tile * 2 + (message & 1)) * 8; }

  // The same place in another block's shared memory.
  __device__ static unsigned in_block(unsigned address, int block) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
  }

  __device__ void wait_for(int tile, int message) const {
    const unsigned barrier = barrier_of(tile, message);
    spin_until([&] {
      unsigned arrived = 0;
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(arrived)
                   : "r"(barrier), "r"(message >> 1 & 1)
                   : "memory");
      return arrived != 0;
    });
    if (threadIdx.x == 0) expect_message(barrier);
  }

  std::byte* shared_;
  unsigned address_;
  int inbox_bytes_;

 private:
  __device__ static void expect_message(unsigned barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(gridDim.x * kSliceBytes)
                 : "memory");
  }
};

// Forward: an inbox is the tile's whole h, which wgmma reads where it lands. No barrier of the block is needed.
template <int Variant>
class ClusterGather : public ClusterInboxes {
 public:
  using ClusterInboxes::ClusterInboxes;

  __device__ void send(int tile, int message, float h) const {
    if constexpr (Variant == 0) {
      // The eight lanes of a unit all collect its 16 bytes, and each serves two blocks.
      const unsigned pair = pair_up(h);
      const auto word = [&](int index) { return __shfl_sync(0xffffffffU, pair, index, kTileSequences); };
      const uint4 unit{word(0), word(1), word(2), word(3)};
      const unsigned place =
          address_ + inbox_offset(tile, message) + blockIdx.x * kSliceBytes + forward_unit() * kUnitBytes;
#pragma unroll
      for (int round = 0; round < 2; ++round) {
        const int block = round * kTileSequences + lane_id() % kTileSequences;
        if (block >= gridDim.x) break;
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                in_block(place, block)),
            "r"(unit.x), "r"(unit.y), "r"(unit.z), "r"(unit.w), "r"(in_block(barrier_of(tile, message), block))
            : "memory");
      }
    } else {
      const int outbox = inbox_offset(tile, message) + inbox_bytes_ - kSliceBytes;
      reinterpret_cast<__nv_bfloat16*>(shared_ + outbox)[forward_unit() * kTileSequences + forward_member()] =
          __float2bfloat16(h);
      const unsigned slice = address_ + inbox_offset(tile, message) + blockIdx.x * kSliceBytes;
      const int half = threadIdx.x / 128;
      if constexpr (Variant == 1) {  // bulk, per warpgroup
        fence_async_proxy();
        asm volatile("bar.sync %0, 128;" ::"r"(1 + half) : "memory");
        const int block = warp_id() % 4 + lane_id() * 4;
        if (block < gridDim.x) {
          asm volatile(
              "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(
                  in_block(slice + half * 256, block)),
              "r"(address_ + outbox + half * 256), "r"(in_block(barrier_of(tile, message), block))
              : "memory");
        }
      } else if constexpr (Variant == 2) {  // bulk, per block
        fence_async_proxy();
        __syncthreads();
        const int block = warp_id() + lane_id() * 8;
        if (block < gridDim.x) {
          asm volatile(
              "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];" ::"r"(
                  in_block(slice, block)),
              "r"(address_ + outbox), "r"(in_block(barrier_of(tile, message), block))
              : "memory");
        }
      } else {  // st.async of 256 contiguous bytes, per warpgroup
        asm volatile("bar.sync %0, 128;" ::"r"(1 + half) : "memory");
        const int offset = half * 256 + lane_id() % 16 * 16;
        const uint4 unit = *reinterpret_cast<const uint4*>(shared_ + outbox + offset);
#pragma unroll
        for (int round = 0; round < 2; ++round) {
          const int block = round * 8 + threadIdx.x % 128 / 16;
          if (block >= gridDim.x) break;
          asm volatile(
              "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                  in_block(slice + offset, block)),
              "r"(unit.x), "r"(unit.y), "r"(unit.z), "r"(unit.w), "r"(in_block(barrier_of(tile, message), block))
              : "memory");
        }
      }
    }
  }

  __device__ unsigned receive(int tile, int message) const {
    wait_for(tile, message);
    if constexpr (Variant == 0 || Variant == 3) fence_async_proxy();
    return address_ + inbox_offset(tile, message);
  }
};

// Backward: an inbox is [sender][piece].
class ClusterScatter : public ClusterInboxes {
 public:
  using ClusterInboxes::ClusterInboxes;

  __device__ void send(int tile, int message, int block, int piece, uint2 values) const {
    const unsigned place = address_ + inbox_offset(tile, message) + blockIdx.x * kSliceBytes + piece * 8;
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(
                     in_block(place, block)),
                 "r"(values.x), "r"(values.y), "r"(in_block(barrier_of(tile, message), block))
                 : "memory");
  }

  __device__ Quad receive(int tile, int message) const {
    const uint2* const pieces = reinterpret_cast<const uint2*>(shared_ + inbox_offset(tile, message)) +
                                first_source() * kPieces + piece_to_sum();
    wait_for(tile, message);
    Quad sums{};
#pragma unroll
    for (int chunk = 0; chunk < kRegisterChunks; ++chunk) {
      if (chunk * kSourceLanes < gridDim.x) sums = sums + Quad::unpack(pieces[chunk * kSourceLanes * kPieces]);
    }
    return sums;
  }
};

}  // namespace lockstep::fused
