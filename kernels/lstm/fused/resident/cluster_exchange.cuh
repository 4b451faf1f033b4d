// The blocks of a group are one Hopper cluster, and write straight into each other's shared memory. Each store counts
// its bytes on an mbarrier of the receiver, which sleeps on that until the whole message is there.
//
// Each tile has two inboxes, for odd and for even messages. The message after next cannot overwrite one too early: its
// sender first needs the next message from every block, and a block sends that only after all its threads have read
// this one. But a team of cell warps may begin to wait for it before another has had this one, and a barrier's phases
// would not tell the two apart. So an inbox has two barriers, which its messages take in turn.
#pragma once

#include <cooperative_groups.h>

#include "kernels/lstm/fused/resident/backward.cuh"
#include "kernels/lstm/fused/resident/forward.cuh"

namespace lockstep::fused::resident {

// The same place in another block's shared memory.
__device__ inline unsigned in_block(const void* place, int block) {
  unsigned address = shared_address(place);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

__device__ inline void store_in(int block, const uint4* place, const std::uint64_t& barrier, uint4 piece) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   in_block(place, block)),
               "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w), "r"(in_block(&barrier, block))
               : "memory");
}
__device__ inline void store_in(int block, const uint2* place, const std::uint64_t& barrier, uint2 piece) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(
                   in_block(place, block)),
               "r"(piece.x), "r"(piece.y), "r"(in_block(&barrier, block))
               : "memory");
}

// In both passes an inbox has a slice from each block.
template <class B, int SlicePieces>
class ClusterInboxes {
 public:
  static constexpr int kSenders = B::kHeldSpans * kSpanBlocks;

  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry /*geometry*/) { return sizeof(Shared); }
  static std::size_t mailbox_bytes(int /*blocks*/) { return 0; }

  __device__ ClusterInboxes(const Arguments& /*arguments*/, std::byte* shared)
      : shared_(*reinterpret_cast<Shared*>(shared)) {
    // Both passes read whole spans. No block writes what lies past the last block's slice, and it must be zero.
    const int unwritten = gridDim.x * SlicePieces + threadIdx.x;
    for (int inbox = 0; inbox < 2 * kMaxTiles && unwritten < kSenders * SlicePieces; ++inbox) {
      shared_.inboxes[inbox].pieces[unwritten] = {};
    }
    if (threadIdx.x < kTileBarriers * kMaxTiles) init_barrier(barrier(threadIdx.x / kTileBarriers, threadIdx.x), 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    cooperative_groups::this_cluster().sync();
  }

  // A block's shared memory must outlive every transfer that touches it.
  __device__ void finish() const { cooperative_groups::this_cluster().sync(); }

 protected:
  struct alignas(128) Inbox {
    uint4 pieces[kSenders * SlicePieces];
    uint4 outgoing[SlicePieces];
  };
  struct Shared {
    Inbox inboxes[2 * kMaxTiles];
    std::uint64_t barriers[kMaxTiles * kTileBarriers];
  };

  __device__ Inbox& inbox(int tile, int message) const { return shared_.inboxes[tile * 2 + (message & 1)]; }
  __device__ std::uint64_t& barrier(int tile, int message) const {
    return shared_.barriers[tile * kTileBarriers + (message & 3)];
  }

  // Tells the barrier how many bytes to count, which may have come already. The cell warps call this once a message.
  __device__ void expect(int tile, int message) const {
    arrive_and_expect(shared_address(&barrier(tile, message)), gridDim.x * SlicePieces * sizeof(uint4),
                      cell_thread() == 0);
  }

  __device__ Inbox& wait_for(int tile, int message) const {
    wait_for_phase(shared_address(&barrier(tile, message)), message >> 2);
    return inbox(tile, message);
  }

 private:
  Shared& shared_;
};

// Forward: an inbox is the tile's whole h, which the product reads where it lands.
template <class B>
class ClusterGather : public ClusterInboxes<B, kSlicePieces<B>> {
 public:
  using ClusterInboxes<B, kSlicePieces<B>>::ClusterInboxes;

  // Few wide stores are faster than many narrow ones. So a warp regroups its part of each load as eight pieces of 16
  // bytes, and each quarter of the warp sends them to every fourth block.
  __device__ void send(int tile, int message, float2 h) const {
    auto& box = this->inbox(tile, message);
    if constexpr (B::kPlanes == 1) {
      reinterpret_cast<unsigned*>(box.outgoing)[cell_thread()] = B::operand(h, B::kScale, 0);
    } else {
      reinterpret_cast<uint2*>(box.outgoing)[place_of_two_planes()] = {B::operand(h, B::kScale, 0),
                                                                       B::operand(h, B::kScale, 1)};
    }
    this->expect(tile, message);
    __syncwarp();
#pragma unroll
    for (int load = 0; load < B::kPlanes; ++load) {
      const int place = load * kLoadPieces + cell_thread() / kWarpThreads * 8 + lane_id() % 8;
      const uint4 piece = box.outgoing[place];
#pragma unroll
      for (int span = 0; span < B::kHeldSpans; ++span) {
        const int block = span * kSpanBlocks + lane_id() / 8;
        if (span + 1 == B::kHeldSpans && block >= gridDim.x) break;
        store_in(block, box.pieces + blockIdx.x * kSlicePieces<B> + place, this->barrier(tile, message), piece);
      }
    }
  }

  // Returns where the piece `first` of the message lies.
  __device__ const uint4* receive(int tile, int message, int first) const {
    const uint4* const pieces = early(this->inbox(tile, message).pieces + first);
    this->wait_for(tile, message);
    return pieces;
  }
};

// Backward: an inbox is [sender][piece].
template <class B>
class ClusterScatter : public ClusterInboxes<B, kPartialPieces * sizeof(PartialPiece<B>) / sizeof(uint4)> {
 public:
  using ClusterInboxes<B, kPartialPieces * sizeof(PartialPiece<B>) / sizeof(uint4)>::ClusterInboxes;

  // Where a thread's piece goes in the first of the blocks that it sends to, which lie a span apart.
  struct Outbox {
    const PartialPiece<B>* place;
    const std::uint64_t& barrier;
    int first_block;

    __device__ void send(int span, PartialPiece<B> piece) const {
      store_in(first_block + span * kSpanBlocks, place, barrier, piece);
    }
  };

  __device__ Outbox outbox(int tile, int message, int first_block, int place) const {
    const auto& box = this->inbox(tile, message);
    const auto* const pieces = reinterpret_cast<const PartialPiece<B>*>(box.pieces);
    return {pieces + blockIdx.x * kPartialPieces + place, this->barrier(tile, message), first_block};
  }

  // It calls meanwhile() once the message is there, for loads that should be in flight with its own.
  template <class Meanwhile>
  __device__ void add_received(int tile, int message, float2& d_h, const Meanwhile& meanwhile) const {
    this->expect(tile, message);
    const auto* const own = reinterpret_cast<const typename B::Pair*>(this->wait_for(tile, message).pieces) +
                            2 * place_of_partials(cell_pair(), cell_member() / 2) + cell_member() % 2;
    meanwhile();
    add_partials<B, B::kHeldSpans * kSpanBlocks>([&](int sender) { return own[sender * kCellThreads]; }, d_h);
  }
};

struct ClusterExchange {
  static constexpr bool kServesSpilledWeights = false;
  // Weights that take few registers leave enough for a third team.
  template <class F, int Spans>
  static constexpr int kCellTeams = Spans <= 2 && F::kNarrow ? kMostCellTeams : 2;
  template <class B>
  using Gather = ClusterGather<B>;
  template <class B>
  using Scatter = ClusterScatter<B>;
};

}  // namespace lockstep::fused::resident
