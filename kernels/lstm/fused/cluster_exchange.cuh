// The blocks of a group are one Hopper cluster, and write straight into each other's shared memory. Each store counts
// its bytes on an mbarrier beside the inbox, and the receiver sleeps on that until the whole message is there.
//
// A message has the number of the step that sent it. Each tile has two inboxes, for odd and for even ones. The message
// after next cannot overwrite one too early: its sender first needs the next message from every block, and a block
// sends that only after all its threads have read this one.
#pragma once

#include <cooperative_groups.h>

#include "kernels/lstm/fused/backward.cuh"
#include "kernels/lstm/fused/forward.cuh"
#include "kernels/lstm/fused/mbarrier.cuh"

namespace lockstep::fused {

constexpr int kLargestCluster = 16;

// In both passes an inbox has a slice from each block.
class ClusterInboxes {
 public:
  static constexpr bool kServesSpilledWeights = false;

  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry /*geometry*/) { return 2 * kMaxTiles * sizeof(Inbox); }
  static std::size_t mailbox_bytes(Geometry /*geometry*/, const Wave& /*wave*/) { return 0; }

  __device__ ClusterInboxes(const RecurrenceArguments& arguments, std::byte* shared)
      : inboxes_(reinterpret_cast<Inbox*>(shared)) {
    // Both passes read whole chunks. No block writes what lies past the last block's slice, and it must be zero.
    const int unwritten = (h_bytes(arguments.geometry) - gridDim.x * kSliceBytes) / 4;
    for (int inbox = 0; inbox < 2 * kMaxTiles && threadIdx.x < unwritten; ++inbox) {
      inboxes_[inbox].words[gridDim.x * kCellThreads + threadIdx.x] = 0;
    }
    const bool has_inbox = threadIdx.x < 2 * kMaxTiles;
    if (has_inbox) init_barrier(inboxes_[threadIdx.x].barrier, 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    if (has_inbox) expect_message(inboxes_[threadIdx.x]);
    cooperative_groups::this_cluster().sync();
  }

  // A block's shared memory must outlive every transfer that touches it.
  __device__ void finish() const { cooperative_groups::this_cluster().sync(); }

 protected:
  struct alignas(128) Inbox {
    unsigned words[kLargestCluster * kCellThreads];
    unsigned outgoing[kCellThreads];
    std::uint64_t barrier;
  };

  __device__ Inbox& inbox(int tile, int message) const { return inboxes_[tile * 2 + (message & 1)]; }

  // The same place in another block's shared memory.
  __device__ static unsigned in_block(const void* place, int block) {
    unsigned address = shared_address(place);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
  }

  // A whole team calls this, and its first thread readies the barrier for the next message. `earlier` counts the tile's
  // messages before this one, which gives the barrier's phase.
  __device__ Inbox& wait_for(int tile, int message, int earlier) const {
    Inbox& box = inbox(tile, message);
    wait_for_phase(box.barrier, earlier >> 1);
    if (threadIdx.x % kProductThreads == 0) expect_message(box);
    return box;
  }

 private:
  __device__ static void expect_message(Inbox& box) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&box.barrier)),
                 "r"(gridDim.x * kSliceBytes)
                 : "memory");
  }

  Inbox* inboxes_;
};

// Forward: an inbox is the tile's whole h, which the product reads where it lands.
class ClusterGather : public ClusterInboxes {
 public:
  using ClusterInboxes::ClusterInboxes;

  // Few wide stores are faster than many narrow ones. So a warp regroups its 128 bytes as eight pieces of 16, and each
  // quarter of the warp sends them to every fourth block.
  template <int Chunks>
  __device__ void send(int tile, int message, unsigned pair) const {
    Inbox& box = inbox(tile, message);
    box.outgoing[cell_thread()] = pair;
    __syncwarp();
    const int first_word = cell_thread() - lane_id() + lane_id() % 8 * 4;
    const uint4 piece = *reinterpret_cast<const uint4*>(box.outgoing + first_word);
    const unsigned* const place = box.words + blockIdx.x * kCellThreads + first_word;
#pragma unroll
    for (int round = 0; round < Chunks; ++round) {
      const int block = round * 4 + lane_id() / 8;
      if (round + 1 == Chunks && block >= gridDim.x) break;
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
              in_block(place, block)),
          "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w), "r"(in_block(&box.barrier, block))
          : "memory");
    }
  }

  template <int Chunks>
  __device__ unsigned receive(int tile, int message) const {
    return shared_address(wait_for(tile, message, message).words);
  }
};

// Backward: an inbox is [sender][word].
class ClusterScatter : public ClusterInboxes {
 public:
  using ClusterInboxes::ClusterInboxes;

  __device__ void send(int tile, int message, int block, int word, uint2 values) const {
    const Inbox& box = inbox(tile, message);
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(
                     in_block(box.words + blockIdx.x * kCellThreads + word, block)),
                 "r"(values.x), "r"(values.y), "r"(in_block(&box.barrier, block))
                 : "memory");
  }

  template <int Chunks>
  __device__ void add_received(int tile, int message, int earlier, float (&d_h)[2]) const {
    const unsigned* const own = wait_for(tile, message, earlier).words + word_of_cell_thread();
    unsigned words[Chunks * kChunkUnits / kBlockUnits];
#pragma unroll
    for (int sender = 0; sender < Chunks * kChunkUnits / kBlockUnits; ++sender)
      words[sender] = own[sender * kCellThreads];
    add_partials(words, d_h);
  }
};

}  // namespace lockstep::fused
