// What both passes need of a block. The grid is (block of the group, group, direction).
//
// A block has two teams that run different loops. Eight *product* warps hold the weights and only multiply. Four *cell*
// warps do the elementwise work and all traffic with device memory. A warp issues its instructions in order, so one
// team doing both would leave the tensor cores idle for two thirds of a turn; two teams work on two tiles at once.
#pragma once

#include "kernels/lstm/fused/fused.hpp"
#include "kernels/lstm/fused/tensor_cores.cuh"

namespace lockstep::fused {

__device__ inline int lane_id() { return threadIdx.x % kWarpThreads; }
__device__ inline int warp_id() { return threadIdx.x / kWarpThreads; }
__device__ inline int cell_thread() { return threadIdx.x - kProductThreads; }
__device__ inline int direction_of(const Wave& wave) { return wave.first_direction + blockIdx.z; }

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// One instruction each. Their error, 2^-11, is a quarter of what rounding h to bf16 adds anyway.
__device__ inline float fast_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}
__device__ inline float fast_sigmoid(float value) { return 0.5F * fast_tanh(0.5F * value) + 0.5F; }

// Each tile has a hardware barrier through which one team hands it to the other. The giver does not wait.
__device__ inline void hand_over(int tile) { asm volatile("bar.arrive %0, %1;" ::"r"(1 + tile), "n"(kThreads) : "memory"); }
__device__ inline void take_over(int tile) { asm volatile("bar.sync %0, %1;" ::"r"(1 + tile), "n"(kThreads) : "memory"); }

template <int TeamThreads>
__device__ void synchronize_team() {
  asm volatile("bar.sync %0, %1;" ::"n"(kMaxTiles + TeamThreads / kCellThreads), "n"(TeamThreads) : "memory");
}

// Blocks wait for each other by spinning. A bug or a lost block must end as a launch error, not as a hung card.
// A try takes from half a microsecond up, so this is some tens of seconds of this kernel's own running time.
template <class Arrived>
__device__ __forceinline__ void spin_until(const Arrived& arrived) {
  constexpr int kMostTries = 1 << 25;
#pragma unroll 1
  for (int tries = 0; !arrived(); ++tries) {
    if (tries == kMostTries) __trap();
  }
}

// A group's tiles. A step counts from each sequence's own start, which in reverse is its last token, so both
// directions have the same schedule: tiles drop out as their sequences end.
class Schedule {
 public:
  __device__ explicit Schedule(const RecurrenceArguments& arguments) {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) steps_[tile] = length_of(arguments, slot_of(arguments, tile, 0));
  }

  __device__ static int slot_of(const RecurrenceArguments& arguments, int tile, int member) {
    return arguments.wave.tile(blockIdx.y, tile) * kTileSequences + member;
  }
  __device__ static int length_of(const RecurrenceArguments& arguments, int slot) {
    return slot >= 0 && slot < arguments.index.sequences ? __ldg(arguments.index.lengths + slot) : 0;
  }

  __device__ int steps(int tile = 0) const { return steps_[tile]; }

  // Calls turn(tile) for the tiles that run at this step. It is unrolled, so that each tile's state is in registers.
  template <class Turn>
  __device__ __forceinline__ void for_each_tile(int step, const Turn& turn) const {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) {
      if (step >= steps_[tile]) break;
      turn(tile);
    }
  }

 private:
  int steps_[kMaxTiles];  // never increasing
};

// A product thread's share of the block's W_hh: the first chunks in registers, any others in shared memory.
template <int Chunks>
struct ResidentWeights {
  uint4 fragments[Chunks][kChunkFragments];
  uint4* shared;

  __device__ ResidentWeights(const RecurrenceArguments& arguments, std::byte* memory)
      : shared(reinterpret_cast<uint4*>(memory) + threadIdx.x) {
    const Geometry& geometry = arguments.geometry;
    const int block = direction_of(arguments.wave) * geometry.blocks() + blockIdx.x;
    const uint4* own = reinterpret_cast<const uint4*>(arguments.fragments) +
                       Index{block} * geometry.chunks() * kChunkFragments * kProductThreads + threadIdx.x;
    for (int i = 0; i < (geometry.chunks() - Chunks) * kChunkFragments; ++i) {
      shared[i * kProductThreads] = __ldg(own + (Chunks * kChunkFragments + i) * kProductThreads);
    }
#pragma unroll
    for (int i = 0; i < Chunks * kChunkFragments; ++i) {
      fragments[i / kChunkFragments][i % kChunkFragments] = __ldg(own + i * kProductThreads);
    }
  }

  __device__ uint4 spilled(int chunk, int fragment) const {
    return shared[((chunk - Chunks) * kChunkFragments + fragment) * kProductThreads];
  }
};

// The dynamic shared memory of a kernel: its own fixed part, then the exchange's, then the spilled weights.
template <class Fixed, class Exchange>
struct SharedLayout {
  static constexpr int kExchangeOffset = sizeof(Fixed);

  LOCKSTEP_HOST_DEVICE static int weights_offset(Geometry geometry) {
    return kExchangeOffset + Exchange::shared_bytes(geometry);
  }
  static std::size_t bytes(Geometry geometry) {
    return weights_offset(geometry) + std::size_t{kChunkBytes} * (geometry.chunks() - geometry.register_chunks());
  }
};

}  // namespace lockstep::fused
