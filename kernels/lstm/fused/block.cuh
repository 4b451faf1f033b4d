// The parts of a block that both passes use. The grid is (block of the group, group, direction).
//
// A block has two teams that run different loops. Eight *product* warps hold the weights and only multiply. Four *cell*
// warps do the elementwise work and all traffic with device memory. A warp issues its instructions in order, so one
// team doing both would leave the tensor cores idle for two thirds of a turn; two teams work on two tiles at once.
#pragma once

#include "kernels/lstm/fused/fused.hpp"
#include "kernels/tensor_cores/tensor_cores.cuh"

namespace lockstep::fused {

// In the recurrent product the weights are operand A and stay in registers. B is the eight sequences of a tile.
using tensor_cores::load_operand;
using tensor_cores::multiply_add;
constexpr int kOperandBytes = 32 * kTileSequences * 2;  // what one load of B reads

__device__ inline int lane_id() { return threadIdx.x % kWarpThreads; }
__device__ inline int warp_id() { return threadIdx.x / kWarpThreads; }
// The shuffle tells the compiler that a whole warp takes the same branch.
__device__ inline bool is_product_warp() { return __shfl_sync(kAllLanes, threadIdx.x, 0) < kProductThreads; }
__device__ inline int cell_thread() { return threadIdx.x - kProductThreads; }
__device__ inline int direction_of(const Wave& wave) { return wave.first_direction + blockIdx.z; }

// Each is one instruction. Their error, 2^-11, is a quarter of what rounding h to bf16 adds anyway.
__device__ inline float fast_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}
__device__ inline float fast_sigmoid(float value) { return 0.5F * fast_tanh(0.5F * value) + 0.5F; }

// Every warp starts with 168 registers, which leaves a product warp 40 beside its weights: so few that the compiler
// runs its products one after the other. Code built for sm_90a, as `cluster` is, can move some over from the cell
// warps.
__device__ inline void take_spare_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.inc.sync.aligned.u32 184;");
#endif
}
__device__ inline void give_up_spare_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.dec.sync.aligned.u32 136;");
#endif
}

// The teams synchronise once in each turn to pass a tile on. They pass it through two buffers in turn, so that one team
// can fill the second while the other still reads the first. This is __syncthreads, but reached from two places in the
// code.
class Handover {
 public:
  __device__ int buffer() const { return buffer_; }
  // Returns the buffer that was just filled.
  __device__ int sync() {
    asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
    buffer_ ^= 1;
    return buffer_ ^ 1;
  }

 private:
  int buffer_ = 0;
};

// Blocks wait for each other by spinning. A bug or a lost block must end as a launch error, not as a hung card.
// The limit is in tries, not in time, which also passes while another process has the GPU. Depending on the kind of
// wait, it amounts to seconds, or a minute or two.
template <class Arrived>
__device__ __forceinline__ void spin_until(const Arrived& arrived) {
  constexpr int kMostTries = 1 << 26;
#pragma unroll 1
  for (int tries = 0; !arrived(); ++tries) {
    if (tries == kMostTries) __trap();
  }
}

// A step counts from each sequence's own start, which in reverse is its last token. So both directions have the same
// schedule: a group's tiles are in order of length, and drop out as their sequences end.
__device__ inline int slot_of(const RecurrenceArguments& arguments, int tile, int member) {
  return arguments.wave.tile(blockIdx.y, tile) * kTileSequences + member;
}
__device__ inline int length_of(const RecurrenceArguments& arguments, int slot) {
  return slot >= 0 && slot < arguments.index.sequences ? __ldg(arguments.index.lengths + slot) : 0;
}

// The schedule for product warps, whose registers are all but full: each lane holds one tile's steps.
class ProductSchedule {
 public:
  __device__ explicit ProductSchedule(const RecurrenceArguments& arguments)
      : lanes_steps_(lane_id() < kMaxTiles ? length_of(arguments, slot_of(arguments, lane_id(), 0)) : 0) {}

  __device__ int steps() const { return __shfl_sync(kAllLanes, lanes_steps_, 0); }
  __device__ int running_tiles(int step) const { return __popc(__ballot_sync(kAllLanes, step < lanes_steps_)); }

 private:
  int lanes_steps_;
};

// Registers can only be indexed by constants, so the kernels are compiled for each count of `Chunks` that fits them,
// and once more for any count beyond.
constexpr int kSpilling = kRegisterChunks + 1;

// A product thread's share of the block's W_hh: the first chunks in registers, any others in shared memory.
template <int Chunks>
struct ResidentWeights {
  static constexpr int kHeld = held_chunks(Chunks);
  uint4 fragments[kHeld][kChunkFragments];
  uint4* shared;

  __device__ ResidentWeights(const RecurrenceArguments& arguments, std::byte* memory)
      : shared(reinterpret_cast<uint4*>(memory) + threadIdx.x) {
    const Geometry& geometry = arguments.geometry;
    const int block = direction_of(arguments.wave) * geometry.blocks() + blockIdx.x;
    const uint4* own = reinterpret_cast<const uint4*>(arguments.fragments) +
                       Index{block} * geometry.chunks() * kChunkFragments * kProductThreads + threadIdx.x;
    for (int i = 0; Chunks == kSpilling && i < (geometry.chunks() - kHeld) * kChunkFragments; ++i) {
      shared[i * kProductThreads] = __ldg(own + (kHeld * kChunkFragments + i) * kProductThreads);
    }
#pragma unroll
    for (int i = 0; i < kHeld * kChunkFragments; ++i) {
      fragments[i / kChunkFragments][i % kChunkFragments] = __ldg(own + i * kProductThreads);
    }
  }

  __device__ uint4 spilled(int chunk, int fragment) const {
    return shared[((chunk - kHeld) * kChunkFragments + fragment) * kProductThreads];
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
    return weights_offset(geometry) + std::size_t{kChunkBytes} * (geometry.chunks() - held_chunks(geometry.chunks()));
  }
};

}  // namespace lockstep::fused
