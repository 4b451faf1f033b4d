// What a block of either pass needs: its place in the grid, its schedule, its weights and its prefetch queue.
// The grid is (block of the group, group, direction).
#pragma once

#include "kernels/lstm/fused/fused.hpp"
#include "kernels/runtime/elementwise.cuh"

namespace lockstep::fused {

__device__ inline int lane_id() { return threadIdx.x % kWarpThreads; }
__device__ inline int warp_id() { return threadIdx.x / kWarpThreads; }
__device__ inline int direction_of(const Wave& wave) { return wave.first_direction + blockIdx.z; }

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

template <class Value>
__device__ Value swap_with_lane(Value value, int lane_bit) {
  return __shfl_xor_sync(0xffffffffU, value, lane_bit);
}

// One instruction each. Their error, 2^-11, is a quarter of what rounding h to bf16 adds anyway.
__device__ inline float fast_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}
__device__ inline float fast_sigmoid(float value) { return 0.5F * fast_tanh(0.5F * value) + 0.5F; }

// Blocks wait for each other by spinning. A bug or a lost block must end as a launch error, not as a hung card.
template <class Arrived>
__device__ __forceinline__ void spin_until(const Arrived& arrived) {
  constexpr unsigned kTriesBetweenLooks = 4096;
  constexpr unsigned long long kPatienceNanoseconds = 30'000'000'000;
  unsigned long long deadline = 0;
  for (unsigned tries = 1; !arrived(); ++tries) {
    if (tries % kTriesBetweenLooks != 0) continue;
    unsigned long long now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (deadline == 0) deadline = now + kPatienceNanoseconds;
    if (now > deadline) __trap();
  }
}

// One tile at one step. A step counts from each sequence's own start, which in reverse is its last token, so both
// directions have the same schedule: tiles drop out as their sequences end.
struct Turn {
  int step;
  int tile;
};

// Lives in shared memory.
struct Schedule {
  int2 sequences[kMaxTiles][kTileSequences];  // slot and length; the length is 0 where a tile is not full
  int tile_steps[kMaxTiles + 1];              // never increasing, and 0 past the last tile

  // The caller synchronises the block after this.
  __device__ void fill(const RecurrenceArguments& arguments) {
    const int rank = threadIdx.x / kTileSequences;
    const int member = threadIdx.x % kTileSequences;
    if (rank == kMaxTiles && member == 0) tile_steps[rank] = 0;
    if (rank >= kMaxTiles) return;
    const int tile = arguments.wave.tile(blockIdx.y, rank);
    const int slot = tile * kTileSequences + member;
    const int length = tile >= 0 && slot < arguments.index.sequences ? arguments.index.lengths[slot] : 0;
    sequences[rank][member] = {slot, length};
    if (member == 0) tile_steps[rank] = length;
  }

  // Steps are compared unsigned, so that -1 is out of range too.
  __device__ bool has(Turn turn) const { return static_cast<unsigned>(turn.step) < tile_steps[turn.tile]; }

  template <Pass ThePass>
  __device__ Turn after(Turn turn) const {
    if (has({turn.step, turn.tile + 1})) return {turn.step, turn.tile + 1};
    return {turn.step + (ThePass == Pass::forward ? 1 : -1), 0};
  }

  // The packed row of one member of the tile, or -1 if its sequence does not reach this step.
  __device__ int row(Turn turn, int member, bool reverse, const int* offsets) const {
    const int2 sequence = sequences[turn.tile][member];
    if (static_cast<unsigned>(turn.step) >= sequence.y) return -1;
    return __ldg(offsets + (reverse ? sequence.y - 1 - turn.step : turn.step)) + sequence.x;
  }
};

// A thread's share of the block's W_hh: the first chunks in registers, any others in shared memory.
template <int Chunks>
struct ResidentWeights {
  uint4 fragments[Chunks][kChunkFragments];
  const uint4* spilled;

  __device__ ResidentWeights(const RecurrenceArguments& arguments, uint4* shared) : spilled(shared + threadIdx.x) {
    const Geometry& geometry = arguments.geometry;
    const int block = direction_of(arguments.wave) * geometry.blocks() + blockIdx.x;
    const uint4* own = reinterpret_cast<const uint4*>(arguments.fragments) +
                       Index{block} * geometry.chunks() * kChunkFragments * kThreads + threadIdx.x;
#pragma unroll
    for (int i = 0; i < Chunks * kChunkFragments; ++i) {
      fragments[i / kChunkFragments][i % kChunkFragments] = __ldg(own + i * kThreads);
    }
    for (int i = 0; i < (geometry.chunks() - Chunks) * kChunkFragments; ++i) {
      shared[i * kThreads + threadIdx.x] = __ldg(own + (Chunks * kChunkFragments + i) * kThreads);
    }
  }

  __device__ void load_spilled(int chunk, uint4 (&loaded)[1][kChunkFragments]) const {
#pragma unroll
    for (int i = 0; i < kChunkFragments; ++i)
      loaded[0][i] = spilled[((chunk - Chunks) * kChunkFragments + i) * kThreads];
  }
};

// A read from device memory takes longer than a turn, so each thread asks for its inputs kPrefetchTurns ahead, with
// cp.async into places of its own in shared memory. Where `wanted` is false the place gets zeros.
template <class Value>
__device__ void prefetch(Value* to, const void* from, bool wanted) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(sizeof(Value)),
               "r"(wanted ? static_cast<int>(sizeof(Value)) : 0)
               : "memory");
}
__device__ inline void end_prefetches_of_turn() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int LaterTurns>
__device__ void wait_for_prefetches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(LaterTurns) : "memory");
}

// The dynamic shared memory of a kernel: its own fixed part, then the exchange's, then the spilled weights.
template <class Fixed, class Exchange>
struct SharedLayout {
  static constexpr int kExchangeOffset = round_up(static_cast<int>(sizeof(Fixed)), 128);

  LOCKSTEP_HOST_DEVICE static int weights_offset(Geometry geometry, int tiles) {
    return kExchangeOffset + Exchange::shared_bytes(geometry, tiles);
  }
  static std::size_t bytes(Geometry geometry, int tiles) {
    return weights_offset(geometry, tiles) +
           std::size_t{kChunkBytes} * (geometry.chunks() - geometry.register_chunks());
  }
};

}  // namespace lockstep::fused
