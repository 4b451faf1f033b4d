// The blocks of a group exchange h through mailboxes in device memory. Each tile has its own two.
#pragma once

#include "kernels/lstm/fused/mailbox.cuh"
#include "kernels/lstm/fused/resident/backward.cuh"
#include "kernels/lstm/fused/resident/forward.cuh"

namespace lockstep::fused::resident {

template <class Derived>
class Mailboxes {
 public:
  __device__ void finish() const {}

 protected:
  __device__ explicit Mailboxes(const Arguments& arguments)
      : first_(arguments.scratch + Index{blockIdx.z * gridDim.y + blockIdx.y} * arguments.wave.tiles_per_group() * 2 *
                                       Derived::mailbox_bytes(gridDim.x)) {}

  template <class Piece>
  __device__ Piece* mailbox(int tile, int message) const {
    return reinterpret_cast<Piece*>(first_ + (tile * 2 + (message & 1)) * Derived::mailbox_bytes(gridDim.x));
  }

 private:
  std::byte* first_;
};

// Forward: a mailbox is the tile's whole h. Every block reads all of it, into shared memory.
template <class B>
class L2Gather : public Mailboxes<L2Gather<B>> {
  static constexpr int kHOffset = 128;  // after the barrier
  static constexpr int kSpanPieces = kSpanBlocks * kSlicePieces<B>;

 public:
  LOCKSTEP_HOST_DEVICE static unsigned mailbox_bytes(int blocks) { return blocks * kSlicePieces<B> * sizeof(uint4); }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry geometry) {
    return kHOffset + mailbox_bytes(spans_of(geometry) * kSpanBlocks);
  }

  __device__ L2Gather(const Arguments& arguments, std::byte* shared)
      : Mailboxes<L2Gather>(arguments),
        copied_(reinterpret_cast<std::uint64_t*>(shared)),
        h_(reinterpret_cast<uint4*>(shared + kHOffset)) {
    // The product reads whole spans, and what lies past the last block's slice must be zero.
    const int unwritten = pieces() + threadIdx.x;
    if (unwritten < spans_of(arguments.geometry) * kSpanPieces) h_[unwritten] = {};
#if __CUDA_ARCH__ >= 800
    if (threadIdx.x == 0) init_barrier(*copied_, kProductThreads);
#endif
  }

  __device__ void send(int tile, int message, float2 h) const {
    uint2* const slice = this->template mailbox<uint2>(tile, message) + blockIdx.x * 2 * kSlicePieces<B>;
    const unsigned high = B::operand(h, B::kScale, 0);
    if constexpr (B::kPlanes == 1) {
      const unsigned neighbour = __shfl_down_sync(kAllLanes, high, 1);
      if (threadIdx.x % 2 == 0) post(slice + cell_thread() / 2, {high, neighbour}, message);
    } else {
      post(slice + place_of_two_planes(), {high, B::operand(h, B::kScale, 1)}, message);
    }
  }

  // No warp still reads the last h, since all have synchronised after their product.
  __device__ const uint4* receive(int tile, int message, int first) {
    // Asking for all of h at once takes one round trip.
    constexpr int kCount = ceil_div(B::kSpills ? kMostChunks : B::kHeldChunks, 2);
    const int available = (pieces() + kProductThreads - 1 - threadIdx.x) / kProductThreads;
    uint4 received[kCount];
    collect<kProductThreads, 0>(this->template mailbox<uint4>(tile, message) + threadIdx.x, available, message,
                                received);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < available) h_[threadIdx.x + i * kProductThreads] = received[i];
    }
#if __CUDA_ARCH__ >= 800
    // A named barrier would do, but racecheck cannot follow two that are open at once.
    arrive(shared_address(copied_));
    wait_for_phase(shared_address(copied_), received_++);
#else
    asm volatile("bar.sync 1, %0;" ::"n"(kProductThreads) : "memory");
#endif
    return h_ + first;
  }

 private:
  __device__ static int pieces() { return gridDim.x * kSlicePieces<B>; }

  std::uint64_t* copied_;
  uint4* h_;
  int received_ = 0;
};

// Backward: a mailbox is [receiver][sender][piece]. A cell thread sums its values straight from L2.
template <class B>
class L2Scatter : public Mailboxes<L2Scatter<B>> {
 public:
  LOCKSTEP_HOST_DEVICE static unsigned mailbox_bytes(int blocks) {
    return blocks * blocks * kPartialPieces * sizeof(PartialPiece<B>);
  }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry /*geometry*/) { return 0; }

  __device__ L2Scatter(const Arguments& arguments, std::byte* /*shared*/) : Mailboxes<L2Scatter>(arguments) {}

  // Where a thread's piece goes for the first of the blocks that it sends to, which lie a span apart.
  struct Outbox {
    PartialPiece<B>* place;
    int message;

    __device__ void send(int span, PartialPiece<B> piece) const {
      post(place + span * kSpanBlocks * kPartialPieces * gridDim.x, piece, message);
    }
  };

  __device__ Outbox outbox(int tile, int message, int first_block, int place) const {
    return {pieces_for(first_block, tile, message) + blockIdx.x * kPartialPieces + place, message};
  }

  // A piece has two members, whose threads each take every second sender and then swap half of their sums.
  template <class Meanwhile>
  __device__ void add_received(int tile, int message, float2& d_h, const Meanwhile& meanwhile) const {
    meanwhile();
    constexpr int kRound = B::kSpills ? (B::kNarrow ? 16 : 8) : B::kHeldSpans * kSpanBlocks / 2;
    const int odd = cell_member() % 2;
    const auto* const own = pieces_for(blockIdx.x, tile, message) + odd * kPartialPieces +
                            place_of_partials(cell_pair(), cell_member() / 2);
    const int senders = (gridDim.x + 1 - odd) / 2;
    float2 sums[2]{};
#pragma unroll 1
    for (int first = 0; first == 0 || (B::kSpills && 2 * first < gridDim.x); first += kRound) {
      PartialPiece<B> pieces[kRound];
      constexpr int kCertain = B::kSpills ? 0 : kRound - 2;  // the last span may have just one block
      collect<2 * kPartialPieces, kCertain>(own + first * 2 * kPartialPieces, senders - first, message, pieces);
      __syncwarp();
      add_partials<B, kRound>([&](int sender) { return pair_of(pieces[sender], 0); }, sums[0]);
      add_partials<B, kRound>([&](int sender) { return pair_of(pieces[sender], 1); }, sums[1]);
    }
    const float2 kept = odd != 0 ? sums[1] : sums[0];
    const float2 given = odd != 0 ? sums[0] : sums[1];
    d_h.x += kept.x + __shfl_xor_sync(kAllLanes, given.x, kBlockPairs);
    d_h.y += kept.y + __shfl_xor_sync(kAllLanes, given.y, kBlockPairs);
  }

 private:
  __device__ PartialPiece<B>* pieces_for(int receiver, int tile, int message) const {
    return this->template mailbox<PartialPiece<B>>(tile, message) + receiver * gridDim.x * kPartialPieces;
  }
  __device__ static unsigned pair_of(uint2 piece, int member) { return member == 0 ? piece.x : piece.y; }
  __device__ static uint2 pair_of(uint4 piece, int member) {
    return member == 0 ? uint2{piece.x, piece.y} : uint2{piece.z, piece.w};
  }
};

struct L2Exchange {
  static constexpr bool kServesSpilledWeights = true;
  template <class F, int Spans>
  static constexpr int kCellTeams = 1;
  template <class B>
  using Gather = L2Gather<B>;
  template <class B>
  using Scatter = L2Scatter<B>;
};

}  // namespace lockstep::fused::resident
