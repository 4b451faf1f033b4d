// Once in each turn, a tile passes through a buffer in shared memory: from the product warps to the cell warps in
// forward, and back in backward.
//
// With one team of cell warps the whole block synchronises, and two buffers let one side fill the second while the
// other still reads the first. With several teams the giving side does not wait. The product warps then drift apart,
// and one multiplies while another waits for its loads. Nothing says that a buffer is free again, so there are enough
// of them for that to follow from the messages that the giver has had to wait for.
#pragma once

#include "kernels/lstm/fused/resident/block.cuh"

namespace lockstep::fused::resident {

template <class B, Pass ThePass>
class Handover {
 public:
  // In forward the turns take the buffers in order, and in backward each tile has two.
  static constexpr int kBuffers = B::kCellTeams == 1 ? 2 : kHandoverBuffers;
  using Barriers = std::uint64_t[kBuffers];

  // The block must synchronise after this.
  __device__ static void prepare(Barriers& barriers) {
    if constexpr (B::kCellTeams > 1) {
      if (threadIdx.x < kBuffers)
        init_barrier(barriers[threadIdx.x], ThePass == Pass::forward ? kProductThreads : kCellThreads);
    }
  }

  // `turn` counts all of the block's turns, and `of_tile` those of this tile, or at least its two lowest bits.
  __device__ Handover(const Barriers& barriers, unsigned turn, int tile, int of_tile) {
    const bool by_tile = B::kCellTeams > 1 && ThePass == Pass::backward;
    buffer_ = by_tile ? 2 * tile + (of_tile & 1) : turn % kBuffers;
    phase_ = by_tile ? of_tile >> 1 : turn / kBuffers;
    barrier_ = shared_address(&barriers[buffer_]);
  }

  __device__ int buffer() const { return buffer_; }

  __device__ void give() const {
    if constexpr (B::kCellTeams == 1) {
      synchronise();
    } else {
      arrive(barrier_);
    }
  }
  __device__ void take() const {
    if constexpr (B::kCellTeams == 1) {
      synchronise();
    } else {
      wait_for_phase(barrier_, phase_);
    }
  }

 private:
  // This is __syncthreads, but reached from two places in the code.
  __device__ static void synchronise() { asm volatile("bar.sync 2, %0;" ::"n"(B::kThreads) : "memory"); }

  int buffer_;
  int phase_;
  unsigned barrier_;
};

}  // namespace lockstep::fused::resident
