// The parts of a block that both passes use. The grid is (block of the group, group, direction).
//
// A block has teams of warps that run different loops. Eight *product* warps hold the weights and only multiply. Four
// *cell* warps do the elementwise work and all traffic with device memory. A warp issues its instructions in order, so
// one team doing everything would leave the tensor cores idle for most of a turn. The cells take as long as the
// product, so in a cluster, on Hopper, which has the registers, two or three teams of cell warps take turns.
#pragma once

#include "kernels/lstm/fused/columns.cuh"
#include "kernels/lstm/fused/formats.cuh"
#include "kernels/lstm/fused/resident/launcher.hpp"
#include "kernels/lstm/fused/waiting.cuh"
#include "kernels/tensor_cores/tensor_cores.cuh"

namespace lockstep::fused::resident {

// What a kernel is compiled for. Registers can only be indexed by constants, so there is a kernel for each count of
// spans that fits them, and one more for any count beyond, which keeps the rest in shared memory.
template <class TheFormat, int HeldSpans, bool Spills, int CellTeams>
struct Build : TheFormat {
  static constexpr int kHeldSpans = HeldSpans;
  static constexpr int kHeldChunks = HeldSpans * TheFormat::kPlanes;
  static constexpr bool kSpills = Spills;
  static constexpr int kCellTeams = CellTeams;
  static constexpr int kThreads = kProductThreads + CellTeams * kCellThreads;
  static constexpr int kProductRegisters = CellTeams == 1 ? 184 : CellTeams == 2 ? 168 : 120;
  static constexpr int kCellRegisters = CellTeams == 1 ? 136 : CellTeams == 2 ? 88 : 80;
};

__device__ inline int cell_thread() { return threadIdx.x % kCellThreads; }
__device__ inline int direction_of(const Arguments& arguments) { return arguments.wave.first_direction + blockIdx.z; }

// In the recurrent product the weights are operand A. B is the eight sequences of a tile, and a warp reads it in loads
// of [member][64 bytes]. With two planes, high and low words alternate.
constexpr int kLoadPieces = kWarpThreads;

// Loads piece_at(First) up to piece_at(End - 1). The compiler puts each load just before its use, which is too late
// when eight warps load at once. But it keeps volatile loads in order, so these are written last first.
template <int First, int End, class PieceAt>
__device__ __forceinline__ void load_together(const PieceAt& piece_at, uint4* pieces) {
#pragma unroll
  for (int i = End - 1; i >= First; --i) {
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pieces[i].x), "=r"(pieces[i].y), "=r"(pieces[i].z), "=r"(pieces[i].w)
                 : "r"(shared_address(piece_at(i)))
                 : "memory");
  }
}

// Adds the products of one load of B with its two fragments. Each waits for the one before it on the same sums, so a
// caller with registers to spare gives two, and adds them afterwards.
template <class B>
__device__ __forceinline__ void multiply_load(uint4 first, uint4 second, uint4 b, Quad& sums, Quad& other_sums) {
  using Narrow = typename B::Narrow;
  if constexpr (B::kPlanes == 1) {
    tensor_cores::multiply_add<Narrow>(first, {b.x, b.y}, sums);
    tensor_cores::multiply_add<Narrow>(second, {b.z, b.w}, other_sums);
  } else {
    tensor_cores::multiply_add<Narrow>(first, {b.y, b.w}, other_sums);
    tensor_cores::multiply_add<Narrow>(first, {b.x, b.z}, sums);
    tensor_cores::multiply_add<Narrow>(second, {b.x, b.z}, other_sums);
  }
}

__device__ inline int slot_of(const Arguments& arguments, int tile, int member) {
  return arguments.wave.tile(blockIdx.y, tile) * kTileSequences + member;
}

struct Turn {
  int step;
  int tile;
  unsigned number;      // among all of the block's turns
  bool has_later_step;  // this is not the tile's last step, which in backward comes first
};

// The lengths of a group's sequences, one in each lane.
class Schedule {
 public:
  static_assert(kMaxTiles * kTileSequences == kWarpThreads);
  static_assert(kTileBarriers == 4, "three bits of a message's number give its barrier and the phase");

  __device__ explicit Schedule(const Arguments& arguments)
      : length_(length_of(arguments, slot_of(arguments, lane_id() / kTileSequences, lane_id() % kTileSequences))) {
    for (int tile = 0; tile < kMaxTiles; ++tile) last_bits_ |= (length(tile) & 7) << 3 * tile;
  }

  __device__ int length(int tile, int member = 0) const {
    return __shfl_sync(kAllLanes, length_, tile * kTileSequences + member);
  }
  __device__ int running_tiles(int step) const {
    constexpr unsigned kFirstMembers = 0x01010101;
    return __popc(__ballot_sync(kAllLanes, step < length_) & kFirstMembers);
  }
  // In backward, the number of the message that a step sends. Only its three lowest bits are right, or ever used.
  __device__ int backward_message(int tile, int step) const { return (last_bits_ >> 3 * tile) - 1 - step; }

  // The turns of for_each_turn that have a product, without has_later_step. The product warps' loop bounds a group of
  // several tiles. So it goes through stretches of steps with the same tiles, in which a turn takes a single branch.
  template <Pass ThePass, class Body>
  __device__ __forceinline__ void for_each_product(int first_step, const Body& body) const {
    constexpr bool kForward = ThePass == Pass::forward;
    constexpr int kStride = kForward ? 1 : -1;
    Turn turn{.step = kForward ? first_step : length(0) - 1};
    if (kForward) turn.number = first_step * running_tiles(0);
#pragma unroll 1
    for (int stretch = 0; stretch < kMaxTiles; ++stretch) {
      const int last_tile = kForward ? kMaxTiles - 1 - stretch : stretch;
      const int lowest = max(last_tile + 1 < kMaxTiles ? length(last_tile + 1) : 0, first_step);
#pragma unroll 1
      for (int left = (last_tile + 1) * (length(last_tile) - lowest); left > 0; --left) {
        body(turn);
        const bool ends_step = turn.tile == last_tile;
        turn = {turn.step + (ends_step ? kStride : 0), ends_step ? 0 : turn.tile + 1, turn.number + 1};
      }
    }
  }

  // Goes through the running tiles of one step, and then on to the next step of the pass.
  template <Pass ThePass, class Body>
  __device__ __forceinline__ void for_each_turn(const Body& body) const {
    constexpr int kStride = ThePass == Pass::forward ? 1 : -1;
    const int steps = length(0);
    int step = ThePass == Pass::forward ? 0 : steps - 1;
    unsigned number = 0;
    int previous = 0;
    int tiles = running_tiles(step);
#pragma unroll 1
    for (int left = steps; left > 0; --left, step += kStride) {
      const int next = running_tiles(step + kStride);
#pragma unroll 1
      for (int tile = 0; tile < kMaxTiles; ++tile) {
        body(Turn{step, tile, number++, tile < (ThePass == Pass::forward ? next : previous)});
        if (tile + 1 >= tiles) break;
      }
      previous = tiles;
      tiles = next;
    }
  }

 private:
  int length_;
  int last_bits_ = 0;
};

// The dynamic shared memory of a kernel: its own fixed part, then the exchange's, then the spilled weights.
template <class B, class Fixed, class Exchange>
struct SharedLayout {
  static constexpr int kExchangeOffset = round_up(sizeof(Fixed), 128);

  LOCKSTEP_HOST_DEVICE static int weights_offset(Geometry geometry) {
    return kExchangeOffset + Exchange::shared_bytes(geometry);
  }
  static std::size_t bytes(Geometry geometry) {
    return weights_offset(geometry) + std::size_t{kChunkBytes} * (chunks_of(geometry) - B::kHeldChunks);
  }
};

}  // namespace lockstep::fused::resident
